"""One launch as a text or CSV export states it, and its conversion to a `Launch`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.signals import ACTIVE_SUFFIX, LEGACY_METRIC_NAMES, SIGNALS
from cutlt_ncu.hardware.units import SCHEDULERS_PER_SM
from cutlt_ncu.model import Dim3, Launch
from cutlt_ncu.model.kernel_name import extract_function_name
from cutlt_ncu.model.launch import RawMetric
from cutlt_ncu.read import identity, numbers, signals
from cutlt_ncu.read.detail import get_read_detail
from cutlt_ncu.read.labels import get_lookup_key
from cutlt_ncu.read.raw_metrics import parse_cells, select_cell
from cutlt_ncu.read.request import ReadRequest
from cutlt_ncu.read.rule_messages import parse_rule_messages
from cutlt_ncu.text import format_code_span

EXPORT_HINT = (
    "Export it again with `LC_ALL=C ncu --import REPORT --csv --page raw`, or pass the report itself."
)

_MAX_PERCENTAGE = 1000  # replay noise takes a short kernel's percentages past 100, but not tenfold
_INTEGER_UNITS = ("ns", "nsecond", "byte", "byte/block", "inst", "sector", "request", "block")
_INTEGER_SIGNALS = ("cycles", "grid_size", "block_size", "launch__grid_size", "launch__block_size")


@dataclass
class ExportedLaunch:
    """Filled incrementally by a parser. Cells stay strings until the file's locale is known."""

    signature: str = identity.UNNAMED_KERNEL
    grid: Dim3 | None = None
    block: Dim3 | None = None
    gpu: str | None = None
    compute_capability: tuple[int, int] | None = None
    process_id: int | None = None
    device_id: int | None = None
    nvtx: tuple[str, ...] = ()
    summary_of: int | None = None
    cells: dict[str, tuple[str, str, str]] = field(default_factory=dict)  # key: label, unit, value
    selected_cells: list[RawMetric] = field(default_factory=list)  # by `ReadDetail.metric_patterns`
    message_lines: list[str] = field(default_factory=list)
    separators: set[str] = field(default_factory=set)  # decimal separators inferred from its cells
    has_table: bool = False  # it has a row or a table heading, even of unused metrics
    has_value: bool = False
    unavailable_label: str = ""  # of the first row whose value is n/a

    def add_cell(self, label: str, unit: str, value: str, table: str = "") -> None:
        key = get_lookup_key(label, unit, table)
        self.has_table = True
        if value.endswith("n/a"):
            self.unavailable_label = self.unavailable_label or label
        elif value:
            self.has_value = True
        if selected := select_cell(label, unit, table, get_read_detail()):
            self.selected_cells.append(RawMetric(selected[0], value, unit, selected[1]))
        if key == identity.GPU_NAME_KEY:
            self.gpu = value or None
        elif key:
            self.cells.setdefault(key, (label, unit, value))
        # Device attributes and lists of IDs ("0,1") are not localized.
        if (key or unit) and (separator := numbers.infer_decimal_separator(value)):
            self.separators.add(separator)


def build_launches(exported_launches: Sequence[ExportedLaunch], request: ReadRequest) -> tuple[Launch, ...]:
    launches, lookups = identify_launches(exported_launches, request.file), _build_lookups(exported_launches)
    separators = _list_separators(exported_launches) if request.detail.metric_patterns else []
    for launch in request.select_representatives(launches):
        exported = exported_launches[launch.index]
        launch = replace(launch, metrics=_resolve_metrics(exported, lookups[launch.index]))
        if request.detail.metric_patterns:
            raw_metrics = parse_cells(exported.selected_cells, separators[launch.index])
            launch = replace(launch, raw_metrics=raw_metrics, metric_names=tuple(request.detail.selections))
        launches[launch.index] = launch
    return tuple(launches)


def identify_launches(exported_launches: Sequence[ExportedLaunch], file: str) -> list[Launch]:
    """Return launches whose only metric is the duration."""
    lookups = _build_lookups(exported_launches)
    return [
        _identify_launch(exported, lookups[index], file, index)
        for index, exported in enumerate(exported_launches)
    ]


def parse_metric_values(exported_launches: Sequence[ExportedLaunch]) -> list[dict[str, float]]:
    """Return each launch's cells as numbers in base units, by lookup key."""
    return [
        {key: value for key in exported.cells if (value := lookup(key)) is not None}
        for exported, lookup in zip(exported_launches, _build_lookups(exported_launches), strict=True)
    ]


def _list_separators(exported_launches: Sequence[ExportedLaunch]) -> list[set[str]]:
    """Return each launch's decimal separators, or the file's if its own cells imply none."""
    in_file = {separator for exported in exported_launches for separator in exported.separators}
    return [exported.separators or in_file for exported in exported_launches]


def _build_lookups(exported_launches: Sequence[ExportedLaunch]) -> list[signals.Lookup]:
    pairs = zip(exported_launches, _list_separators(exported_launches), strict=True)
    return [partial(_parse_cell, *pair) for pair in pairs]


def parse_id(text: str) -> int | None:
    """Parse a process or device ID: "77", or "[77] app" in the GUI's export."""
    match = re.fullmatch(r"(\d{1,10})|\[(\d{1,10})\] .*", text)
    return int(match[1] or match[2]) if match else None


def parse_dimensions(text: str) -> Dim3 | None:
    """Parse "(32, 8, 1)"."""
    match = re.fullmatch(r"\(? *(\d{1,10}), +(\d{1,10}), +(\d{1,10}) *\)?", text)
    return (int(match[1]), int(match[2]), int(match[3])) if match and int(match[1]) else None


def parse_capability(text: str) -> tuple[int, int] | None:
    """Parse "8.6". A spreadsheet may write "8,6", and "9" for "9.0"."""
    match = re.fullmatch(r"(\d\d?)(?:[.,](\d)0*)?", text)
    return (int(match[1]), int(match[2] or 0)) if match else None


def _identify_launch(exported: ExportedLaunch, lookup: signals.Lookup, file: str, index: int) -> Launch:
    return Launch(
        name=extract_function_name(exported.signature),
        signature=exported.signature,
        file=file,
        index=index,
        metrics=signals.resolve_duration(lookup),
        grid=exported.grid or identity.get_dimensions(lookup, "grid"),
        block=exported.block or identity.get_dimensions(lookup, "block"),
        gpu=exported.gpu,
        compute_capability=exported.compute_capability or identity.get_compute_capability(lookup),
        process_id=exported.process_id,
        device_id=identity.get_device_id(lookup) if exported.device_id is None else exported.device_id,
        nvtx=exported.nvtx,
        summary_of=exported.summary_of,
    )


def _resolve_metrics(exported: ExportedLaunch, lookup: signals.Lookup) -> dict[str, float]:
    values = parse_rule_messages(" ".join(exported.message_lines), lookup)
    for kind, dimensions in (("grid", exported.grid), ("block", exported.block)):
        if dimensions:
            values[f"{kind}_size"] = float(dimensions[0] * dimensions[1] * dimensions[2])
    values |= {key: value for key in exported.cells if (value := lookup(key)) is not None}
    if _is_busy_per_active_cycle(values):
        values |= {key + ACTIVE_SUFFIX: values.pop(key) for key in ("issue", "sm_busy") if key in values}
    return signals.resolve_signals(values.get)


def _is_busy_per_active_cycle(values: dict[str, float]) -> bool:
    """Issue Slots Busy and SM Busy were per active cycle until ncu 2025, and are per elapsed cycle since."""
    busy, active, cycles = (values.get(key) for key in ("issue", "sm_active_cycles", "cycles"))
    if not (busy and active and cycles):
        return True
    if issued := values.get("smsp__inst_issued.avg"):
        per_active = 100 * issued / active
    else:
        per_active = 100 * values.get("sm__inst_issued.avg.per_cycle_active", 0) / SCHEDULERS_PER_SM
    if per_active:
        return abs(busy - per_active) <= abs(busy - per_active * active / cycles)
    return values.get("sm_busy", busy) > values.get("sm", 0)  # per elapsed cycle, it is at most SM throughput


def _parse_cell(exported: ExportedLaunch, separators: set[str], key: str) -> float | None:
    if key not in exported.cells:
        return None
    label, unit, cell = exported.cells[key]
    if key in signals.get_keys("tile_kernel"):
        return identity.parse_execution_model(cell)
    if (text := numbers.extract_value_text(cell)) is None:
        return None
    scale = numbers.get_unit_scale(unit)
    if (
        key in signals.DURATION_KEYS
        and key != LEGACY_METRIC_NAMES["duration"]
        and not numbers.is_time_unit(unit)
    ):
        scale = None
    if scale is None:
        problem = f"has the unknown unit {format_code_span(unit, 20)}" if unit else "has no unit"
        raise InputError(f"{format_code_span(label)} {problem}.\n{EXPORT_HINT}")
    value = (
        _parse_number(key, label, unit, text.removesuffix("%") if unit == "%" else text, separators) * scale
    )
    if _is_impossible(key, unit, value):
        raise InputError(
            f"{format_code_span(label)} is {format_code_span(f'{text} {unit}', 40)}, which is impossible. "
            f"A spreadsheet may have changed its decimal separator.\n{EXPORT_HINT}"
        )
    return round(value, 9) if isfinite(value) else None


def _is_impossible(key: str, unit: str, value: float) -> bool:
    """Hit rates are exempt: their counters come from different replay passes, so they have no bound."""
    if unit == "%" and "hit" not in key:
        return isfinite(value) and abs(value) > _MAX_PERCENTAGE
    return key in signals.DURATION_KEYS and value < 0


def _parse_number(key: str, label: str, unit: str, text: str, separators: set[str]) -> float:
    candidates = numbers.parse_candidates(text)
    values = set(candidates.values())
    if len(values) == 1:
        return values.pop()
    if not values:
        raise InputError(
            f"{format_code_span(label)} is {format_code_span(text, 40)}, which is not a number. "
            f"A spreadsheet may have converted it.\n{EXPORT_HINT}"
        )
    if len(separators) == 1:
        return candidates[next(iter(separators))]
    if unit == "%":
        return min(values)
    if key in _INTEGER_SIGNALS or (unit in _INTEGER_UNITS and _is_count(key)):
        return max(values)
    raise InputError(
        f"{format_code_span(label)} is {format_code_span(f'{text} {unit}', 40)}, which is ambiguous: "
        f"{min(values):g} or {max(values):g}. No other value in the file determines the decimal separator.\n"
        f"{EXPORT_HINT}"
    )


def _is_count(key: str) -> bool:
    """A total is an integer; an average or a ratio need not be."""
    return key.endswith(".sum") or key.startswith("launch__") or (key in SIGNALS and "stall" not in key)
