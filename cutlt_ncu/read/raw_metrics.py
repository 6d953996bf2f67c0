"""Read metrics under their ncu names, in base units, from a report or an export."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from math import isfinite
from typing import Any

from cutlt_ncu.hardware.signals import ACTIVE_SUFFIX, SIGNALS
from cutlt_ncu.model.launch import RawMetric
from cutlt_ncu.read import numbers
from cutlt_ncu.read.detail import ReadDetail
from cutlt_ncu.read.labels import PIPELINES, get_lookup_key

_METRIC_NAME = re.compile(r"(?:(.+) \()?((?:\w+[.:])*[a-z][a-z0-9]*_[\w.:]+)(?(1)\))")
_UNIT_PREFIX = re.compile(r"^[KkMGTP](?=[a-z]{2})")
# The metric behind these details-page labels varies with the version of ncu.
_AMBIGUOUS_SIGNALS = {"issue", "sm_busy", *PIPELINES.values()}


def read_report_metrics(action: Any, detail: ReadDetail) -> tuple[RawMetric, ...]:
    names = filter(detail.selects, action.metric_names() if detail.metric_patterns else ())
    return tuple(each for name in names for each in _read_report_metric(name, action.metric_by_name(name)))


def _read_report_metric(name: str, metric: Any) -> Iterator[RawMetric]:
    """Yield the metric, then its named instances, such as `sass__inst_executed_per_opcode[FFMA]`."""
    unit = get_base_unit(metric.unit())
    scale = numbers.get_unit_scale(metric.unit()) or 1
    if not metric.has_value():
        yield RawMetric(name, None, unit)
    elif metric.kind() == metric.ValueKind_STRING:
        yield RawMetric(name, metric.as_string(), unit)
    else:
        is_integer = metric.kind() in (metric.ValueKind_UINT32, metric.ValueKind_UINT64) and scale == 1
        yield RawMetric(name, metric.as_uint64() if is_integer else _round(metric.as_double() * scale), unit)
    if metric.has_correlation_ids() and (count := metric.num_instances()):
        keys = metric.correlation_ids()
        if keys.kind(0) == metric.ValueKind_STRING and metric.kind(0) != metric.ValueKind_STRING:
            for index in range(count):
                if value := metric.as_double(index):
                    yield RawMetric(f"{name}[{keys.as_string(index)}]", _round(value * scale), unit)


def select_cell(label: str, unit: str, table: str, detail: ReadDetail) -> tuple[str, str | None] | None:
    """Return the ncu name and the details-page label of an export's cell, if `detail` selects either."""
    if not detail.metric_patterns:
        return None
    if match := _METRIC_NAME.fullmatch(label):
        name, page_label = match[2], match[1]
    else:
        name, page_label = _get_metric_name(get_lookup_key(label, unit, table)) or label, label
    is_selected = detail.selects(name) | detail.selects(page_label or name)
    return (name, page_label) if is_selected else None


def _get_metric_name(key: str | None) -> str | None:
    signal = (key or "").removesuffix(ACTIVE_SUFFIX)
    if key is None or signal not in SIGNALS:
        return key
    names = [name for name in SIGNALS[signal].names if key == signal or name.endswith(ACTIVE_SUFFIX)]
    return names[0] if names and signal not in _AMBIGUOUS_SIGNALS else None


def parse_cells(cells: Iterable[RawMetric], separators: set[str]) -> tuple[RawMetric, ...]:
    """Convert cells whose values are text. A non-numeric or ambiguous value stays text."""
    metrics: dict[tuple[str, str], RawMetric] = {}
    for cell in cells:
        text = numbers.extract_value_text(str(cell.value))
        candidates = numbers.parse_candidates((text or "").removesuffix("%"))
        values = set(candidates.values())
        if len(values) > 1 and len(separators) == 1:
            values = {candidates[next(iter(separators))]}
        unit = get_base_unit(cell.unit)
        if len(values) == 1:
            value = _round(values.pop() * (numbers.get_unit_scale(cell.unit) or 1))
            metrics.setdefault((cell.name, unit), cell._replace(value=value, unit=unit))
        else:
            missing = cell._replace(value=None, unit=unit)
            metrics.setdefault((cell.name, unit), missing if text is None else cell)
    return tuple(metrics.values())


def get_base_unit(unit: str) -> str:
    """Return the unit that `numbers.get_unit_scale` converts to: "byte/s" for "Gbyte/second"."""
    if numbers.get_unit_scale(unit) is None:
        return unit
    numerator, slash, denominator = unit.partition("/")
    numerator = "ns" if numbers.is_time_unit(numerator) else _UNIT_PREFIX.sub("", numerator)
    denominator = "s" if numbers.is_time_unit(denominator) else _UNIT_PREFIX.sub("", denominator)
    base_unit = numerator + slash + denominator
    return "hz" if base_unit == "cycle/s" else base_unit


def _round(value: float) -> float | None:
    """Remove the error of scaling, and return a whole number as an integer."""
    if not isfinite(value):
        return None
    value = float(f"{value:.15g}")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
