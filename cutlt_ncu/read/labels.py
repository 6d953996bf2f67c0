"""Map a row label or column name to its lookup key in signals.py."""

from __future__ import annotations

import re
from functools import lru_cache

from cutlt_ncu.hardware.signals import ACTIVE_SUFFIX, ELAPSED_SUFFIX, SIGNALS, SUPPORTING_LABELS
from cutlt_ncu.read import identity, signals

PIPELINES = {
    "adu": "adu",
    "alu": "alu",
    "fma": "fma",
    "fp16": "fp16",
    "fma (fp16)": "fp16",
    "fp64": "fp64",
    "fp64 (fp64)": "fp64",
    "lsu": "lsu",
    "tex": "tex",
    "xu": "xu",
    "tensor (all)": "tensor",
}
_BREAKDOWN = re.compile(r"(?:sol )?(sm|l1|l2|dram): (.+)")
_UNIT_NAMES = {"l1": "l1tex", "l2": "lts"}
_LABEL_AND_NAME = re.compile(r"(.+) \(([a-z][a-z0-9]*_[\w.]+)\)")
_PER_ACTIVE_CYCLE = {"l1"}  # in every version; exported_launch.py handles two that changed

_KEYS_BY_LABEL = {
    **{label.lower(): name for label, name in SUPPORTING_LABELS.items()},
    **{
        label.lower(): signal + ACTIVE_SUFFIX if signal in _PER_ACTIVE_CYCLE else signal
        for signal, spec in SIGNALS.items()
        for label in spec.labels
    },
}
_METRIC_NAMES = {key for key in signals.list_lookup_keys() if key not in SIGNALS}
_METRIC_NAMES |= {*identity.KEYS, identity.GPU_NAME_KEY, *SUPPORTING_LABELS.values()}


@lru_cache(maxsize=16384)
def get_lookup_key(label: str, unit: str, table: str = "") -> str | None:
    """Return the key for a label or metric name under the heading `table`, or None if it is unused."""
    if match := _LABEL_AND_NAME.fullmatch(label):
        label = match[2]
    # A percentage of peak is the same for the sum of a GPU's units as for their average.
    for name in (label, label.replace(".sum.pct_of_peak", ".avg.pct_of_peak")):
        if name in _METRIC_NAMES:
            return name
    label = label.lower()
    if label == "memory throughput":  # a percentage in one section, bytes per second in another
        return "dram_rate" if "byte" in unit else "memory"
    if part := _BREAKDOWN.fullmatch(label):
        name = f"{_UNIT_NAMES.get(part[1], part[1])}__{part[2].replace(' ', '_')}{ELAPSED_SUFFIX}"
        return name if name in _METRIC_NAMES else None
    if label in PIPELINES and "Utilization" in table:
        return PIPELINES[label] + ("" if "elapsed" in table.lower() else ACTIVE_SUFFIX)
    return _KEYS_BY_LABEL.get(label)
