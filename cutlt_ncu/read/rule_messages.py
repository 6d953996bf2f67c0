"""Extract the values that a details page states only inside its rule messages.

The patterns are minimal, so that they match every ncu version's wording.
Messages print numbers the same way in every locale.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cutlt_ncu.hardware.architectures import SECTOR_BYTES
from cutlt_ncu.hardware.signals import ACTIVE_SUFFIX
from cutlt_ncu.read.labels import PIPELINES
from cutlt_ncu.read.signals import Lookup

_SignalValues = Iterator[tuple[str, float]]

_NUMBER = r"(\d{1,20}(?:\.\d{1,20})?)"
# The first pattern that matches the reason's description applies.
_STALL_PATTERNS = {
    "short_scoreboard": r"scoreboard dependency on an? MIO",
    "long_scoreboard": r"scoreboard dependency",
    "lg_throttle": r"local and global|local/global",
    "tex_throttle": r"texture operations|TEX.{0,20}queue",
    "mio_throttle": r"MIO",
    "membar": r"memory barrier",
    "barrier": r"barrier",
    "math_pipe_throttle": r"execution pipe|math pipe",
    "wait": r"fixed latency",
    "drain": r"EXIT",
    "imc_miss": r"constant cache",
    "no_instruction": r"instruction cache|fetch an instruction",
    "not_selected": r"select",
    "branch_resolving": r"branch target",
    "dispatch_stall": r"dispatch",
    "sleeping": r"sleep",
    "gmma": r"WARPGROUP|GMMA",
    "misc": r"miscellaneous",
}
# The signal of each capture group, by pattern.
_SIGNAL_PATTERNS = {
    rf"total average of {_NUMBER} cycles between": ("warp_cycles",),
    rf"on this device is {_NUMBER}:1": ("fp64_ratio",),
    rf"{_NUMBER}% of this device.s (?i:fp32) peak": ("fp32_of_peak",),
    rf"{_NUMBER}% of its (?i:fp64) peak": ("fp64_of_peak",),
    rf"executes {_NUMBER} fused and {_NUMBER} non-fused FP32": ("fp32_fused", "fp32_unfused"),
    rf"less than the (?:GPU.s )?{_NUMBER} multiprocessors": ("sm_count",),
    rf"Tensor core pipe utilization is {_NUMBER}%": ("tensor",),
    rf"average of {_NUMBER} threads being active": ("active_threads",),
    rf"reduced to {_NUMBER} threads per warp": ("useful_threads",),
}


def parse_rule_messages(text: str, lookup: Lookup) -> dict[str, float]:
    """Return the signals in the messages in `text`. `lookup` reads the launch's table cells."""
    text = " ".join(text.split())
    values: dict[str, float] = {}
    for signal, value in (
        *_parse_simple_values(text),
        *_parse_stalls(text),
        *_parse_memory_accesses(text),
        *_parse_pipelines(text),
    ):
        values.setdefault(signal, value)
    local = re.search(rf"local memory accesses of this \w+ amount to {_NUMBER}% of all executed", text)
    if local and (instructions := lookup("instructions")):
        values["local_instructions"] = instructions * float(local[1]) / 100
    return values


def _parse_simple_values(text: str) -> _SignalValues:
    for pattern, signals in _SIGNAL_PATTERNS.items():
        if match := re.search(pattern, text):
            yield from zip(signals, map(float, match.groups()), strict=True)


def _parse_stalls(text: str) -> _SignalValues:
    for cycles, description in re.findall(rf"spends {_NUMBER} cycles being stalled ([^.]{{1,200}})", text):
        for reason, pattern in _STALL_PATTERNS.items():
            if re.search(pattern, description):
                yield f"stall_{reason}", float(cycles)
                break


def _parse_memory_accesses(text: str) -> _SignalValues:
    for signal, noun in (("global_sectors", "sectors"), ("shared_wavefronts", "wavefronts")):
        if match := re.search(
            rf"total of {_NUMBER} excessive {noun} \({_NUMBER}% of the total {_NUMBER} {noun}", text
        ):
            yield signal, float(match[3])
            yield signal + "_ideal", float(match[3]) - float(match[1])
    for kind in ("load", "store"):
        conflicts = (
            rf"all {_NUMBER} shared {kind} requests\. ?This results in {_NUMBER} bank conflicts"
            rf".{{0,50}}overall {_NUMBER} w"
        )
        if match := re.search(conflicts, text):
            names = (f"shared_{kind}s", f"shared_{kind}_conflicts", f"shared_{kind}_wavefronts")
            yield from zip(names, map(float, match.groups()), strict=True)
        start = rf"pattern for global {kind}s [^.]{{1,50}}\. On average, "
        if match := re.search(rf"{start}only {_NUMBER} of the 32 bytes", text):
            yield f"{kind}_bytes_per_sector", float(match[1])
        # Before 2024, the message gave the bytes per thread and the sectors per warp.
        match = re.search(
            rf"{start}this \w+ accesses {_NUMBER} bytes per thread.{{0,150}}? in {_NUMBER} sectors per", text
        )
        if match and float(match[2]):
            yield f"{kind}_bytes_per_sector", min(32 * float(match[1]) / float(match[2]), SECTOR_BYTES)


def _parse_pipelines(text: str) -> _SignalValues:
    name = r"([A-Z]\w{1,10}(?: \([\w ]{1,20}\))?)"
    busiest = re.search(rf"{name} is the highest-utilized pipeline \({_NUMBER}%\)( based on elapsed)?", text)
    if busiest is None:
        return
    utilizations = [(busiest[1], busiest[2])]
    if busiest[1] == "Shared":  # a pipeline that FP64 or FP16 shares with the tensor cores
        utilizations = [
            (pipe, busiest[2]) for pipe in re.findall(rf"dominated by its {name} sub-pipeline", text)[:1]
        ]
    utilizations += [
        (pipe, percent) for percent, pipe in re.findall(rf"utilized pipeline \({_NUMBER}%\) is {name}", text)
    ]
    for pipe, percent in utilizations:
        if signal := "tensor" if pipe.startswith(("Tensor", "TC")) else PIPELINES.get(pipe.lower()):
            yield signal + ("" if busiest[3] else ACTIVE_SUFFIX), float(percent)
