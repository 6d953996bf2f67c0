"""Resolve a file's metrics to signals, by the table in hardware/signals.py and by exact identities."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from math import isfinite

from cutlt_ncu.hardware.architectures import SECTOR_BYTES
from cutlt_ncu.hardware.signals import ACTIVE_SUFFIX, ELAPSED_SUFFIX, LEGACY_METRIC_NAMES, SIGNALS, STALLS
from cutlt_ncu.hardware.units import SCHEDULERS_PER_SM

# Returns the value, in base units, of an ncu metric name. For a details page, which has labels, the key is
# the signal name, with ACTIVE_SUFFIX appended for a utilization per active cycle.
Lookup = Callable[[str], float | None]

_SAMPLING_ALIASES = {"no_instruction": "no_instructions", "gmma": "warpgroup_arrive"}


def get_keys(signal: str) -> tuple[str, ...]:
    """Return the lookup keys of `signal`, in order of preference."""
    legacy_names = (LEGACY_METRIC_NAMES[signal],) if signal in LEGACY_METRIC_NAMES else ()
    return (
        *SIGNALS[signal].names,
        *legacy_names,
        signal,
        *((signal + ACTIVE_SUFFIX,) if SIGNALS[signal].is_utilization else ()),
    )


DURATION_KEYS = (*get_keys("duration"), "gpu__time_duration.avg")


def resolve_duration(lookup: Lookup) -> dict[str, float]:
    """Return `Launch.metrics` with only the duration, which every launch needs."""
    value = _lookup_first(lookup, DURATION_KEYS)
    if not value:
        value = 1e9 * _divide(
            _lookup_first(lookup, get_keys("cycles")), _lookup_first(lookup, get_keys("sm_hz"))
        )
    return {"duration": value} if value and _is_valid(value) else {}


def _lookup_first(lookup: Lookup, names: tuple[str, ...]) -> float:
    return next((value for key in names if (value := lookup(key)) and _is_valid(value)), 0.0)


def resolve_signals(lookup: Lookup) -> dict[str, float]:
    """Return every signal that `lookup` provides, directly or by derivation."""
    resolved = resolve_duration(lookup)
    per_active_cycle: dict[str, float] = {}
    for signal, spec in SIGNALS.items():
        for key in get_keys(signal) if signal != "duration" else ():
            if (value := lookup(key)) is not None and _is_valid(value):
                active = spec.is_utilization and (key.endswith(ACTIVE_SUFFIX) or "per_active_cycle" in key)
                (per_active_cycle if active else resolved)[signal] = value
                break
    values = _NanLookup(lambda key: resolved[key] if key in resolved else lookup(key))
    # The device attribute is 32 on chips whose peak ratio is 64.
    if (peak_ratio := _divide(values["ffma_peak"], values["dfma_peak"])) > 0:
        resolved["fp64_ratio"] = peak_ratio
    for signal, value in _derive_signals(values):
        if signal not in resolved and signal not in per_active_cycle and _is_valid(value):
            resolved[signal] = value
    # Without the cycle counts, the SMs are assumed to be active throughout.
    fraction = min(_divide(values["sm_active_cycles"], values["cycles"]), 1.0)
    for signal, value in per_active_cycle.items():
        resolved[signal] = value * fraction if isfinite(fraction) else value
    return resolved


@cache
def list_lookup_keys() -> frozenset[str]:
    """Return every key that `resolve_signals` may look up, so that a parser can drop the others."""
    requested_keys: set[str] = set()
    resolve_signals(requested_keys.add)
    return frozenset(requested_keys)


def _is_valid(value: float | None) -> bool:
    return value is not None and isfinite(value) and value >= 0


class _NanLookup:
    """Returns NaN for a missing key, which then propagates through formulas."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup

    def __getitem__(self, key: str) -> float:
        value = self._lookup(key)
        return value if value is not None and _is_valid(value) else float("nan")


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else float("nan")


def _round_count(value: float) -> float:
    return float(round(value)) if isfinite(value) and value >= 0.5 else float("nan")


def _derive_signals(values: _NanLookup) -> Iterator[tuple[str, float]]:
    """Yield derived signals. Each formula may use the signals yielded before it."""
    yield "cycles", values["duration"] * values["sm_hz"] / 1e9
    for ipc in ("sm__inst_executed.avg.per_cycle_{}", "sm__inst_executed_avg_per_{}_cycle"):
        fraction = _divide(values[ipc.format("elapsed")], values[ipc.format("active")])
        yield "sm_active_cycles", values["cycles"] * fraction or float("nan")
    if values["memory_access"] >= 0 and values["memory_request"] >= 0:
        yield "memory", max(values["memory_access"], values["memory_request"])
    yield from _derive_sm_count(values)
    yield from _derive_traffic(values)
    yield from _derive_stalls(values)
    yield (
        "achieved_warps",
        values["achieved_occupancy"] * _divide(values["theoretical_warps"], values["theoretical_occupancy"]),
    )
    yield "active_threads", values["smsp__thread_inst_executed_per_inst_executed.pct"] * 0.32
    yield "useful_threads", values["smsp__thread_inst_executed_pred_on_per_inst_executed.pct"] * 0.32
    for op in ("fadd", "fmul", "ffma", "dadd", "dmul", "dfma"):
        for unit in ("smsp", "sm"):
            count = values[f"{unit}__sass_thread_inst_executed_op_{op}_pred_on.sum"]
            yield f"{op}_per_cycle", _divide(count, values["cycles"])


def _derive_sm_count(values: _NanLookup) -> Iterator[tuple[str, float]]:
    schedulers = _divide(values["instructions"], values["smsp__inst_executed.avg"])
    if values["smsp__inst_executed.avg"] >= 2:  # below that, two decimals are too imprecise
        yield "sm_count", _round_count(schedulers / SCHEDULERS_PER_SM)
    yield (
        "sm_count",
        _round_count(_divide(values["sm__cycles_elapsed.sum"], values["sm__cycles_elapsed.avg"])),
    )
    # Waves are printed to two decimals: use the SM count only if it is unique.
    # SMs come in pairs.
    blocks_per_sm = _divide(values["theoretical_warps"], -(-values["block_size"] // 32))
    pair_waves = _divide(values["grid_size"], 2 * blocks_per_sm)
    min_pairs, max_pairs = (_divide(pair_waves, values["waves"] + error) for error in (0.005, -0.005))
    if 0 < max_pairs < 1e6 and min_pairs > 0 and int(max_pairs) - int(min_pairs) == 1:
        yield "sm_count", 2.0 * int(max_pairs)


def _derive_traffic(values: _NanLookup) -> Iterator[tuple[str, float]]:
    for signal, excess in (
        ("global_sectors", "derived__memory_l2_theoretical_sectors_global_excessive"),
        ("shared_wavefronts", "derived__memory_l1_wavefronts_shared_excessive"),
    ):
        yield signal + "_ideal", values[signal] - values[excess]
    for kind, op, direction in (("load", "ld", "read"), ("store", "st", "write")):
        used_percent = values[f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}.pct"]
        yield f"{kind}_bytes_per_sector", used_percent / 100 * SECTOR_BYTES
        sectors_per_request = values[
            f"l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_{op}.ratio"
        ]
        yield f"{kind}_sectors", values[f"{kind}_requests"] * sectors_per_request
        yield f"{kind}_sectors", values[f"l1tex__t_bytes_pipe_lsu_mem_global_op_{op}.sum"] / SECTOR_BYTES
        yield f"{kind}_requests", _divide(values[f"{kind}_sectors"], sectors_per_request)
        yield f"dram_{direction}_bytes", values[f"dram__sectors_{direction}.sum"] * SECTOR_BYTES
        yield (
            f"dram_{direction}_bytes",
            values[f"dram__bytes_{direction}.sum.per_second"] * values["duration"] / 1e9,
        )
        if values["is_integrated"] == 1:
            yield f"dram_{direction}_bytes", values[f"sysmem_{direction}_sectors"] * SECTOR_BYTES
    yield "local_instructions", values["local_loads"] + values["local_stores"]
    for dram_bytes in (values["dram_read_bytes"] + values["dram_write_bytes"], values["dram__bytes.sum"]):
        yield "dram_rate", _divide(dram_bytes, values["duration"]) * 1e9
    peak = values["dram__bytes.sum.peak_sustained"] * values["dram_hz"]
    yield "dram", values["dram__cycles_active" + ELAPSED_SUFFIX]
    yield "dram", 100 * _divide(values["dram_rate"], peak)
    yield "dram", values["dram__bytes.sum" + ELAPSED_SUFFIX.removeprefix(".avg")]
    for stem in ("dram__bytes_", "dram__bytes_op_"):
        yield (
            "dram",
            sum(
                values[f"{stem}{direction}.sum.pct_of_peak_sustained_elapsed"]
                for direction in ("read", "write")
            ),
        )


def _derive_stalls(values: _NanLookup) -> Iterator[tuple[str, float]]:
    """A warp issues once in `warp_cycles`, so a reason's share of them is its cycles per instruction."""
    for name in (
        "smsp__warp_issue_stalled_{}_per_warp_active.pct",
        "smsp__pcsamp_warps_issue_stalled_{}",
    ):
        aliases = _SAMPLING_ALIASES if "pcsamp" in name else {}
        stall_counts = {reason: values[name.format(aliases.get(reason, reason))] for reason in STALLS}
        total = values["smsp__pcsamp_sample_count"] if aliases else 100.0
        yield "warp_cycles", _divide(total, stall_counts["selected"])
        if not isfinite(values["stall_selected"]):  # counters and samples are not mixed
            for reason, fraction in stall_counts.items():
                yield f"stall_{reason}", _divide(fraction, total) * values["warp_cycles"]
