"""Read numbers and units as ncu and spreadsheets print them, in any locale."""

from __future__ import annotations

import re
from functools import lru_cache

_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for decimal, group in (".,", ",.")
}
# Raw CSV prints some values with a point and six decimals in every locale.
_UNLOCALIZED_NUMBER = re.compile(r"\d+\.\d{6}")
_MISSING_VALUE = re.compile(r"|-?nan|-?inf|#?n/a|na|-+|no data|<null>|\?+", re.IGNORECASE)
_ANNOTATION = re.compile(r"^\(!\) ?| [({].*", re.DOTALL)  # ncu's warning marker; instance values

_PREFIXES = {"": 1.0, "K": 1e3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_NANOSECONDS = {
    prefix + second: scale
    for prefix, scale in {"n": 1.0, "u": 1e3, "\u00b5": 1e3, "\u03bc": 1e3, "m": 1e6, "": 1e9}.items()
    for second in ("s", "second")
}
_COUNT_UNIT = re.compile(
    r"([KkMGTP]?)(?:%|[Hh]z|SM|(?:byte|cycle|inst|sector|request|warp|block|thread|register|cluster)s?"
    r"|branch(?:es)?|pass|wave|op|issue|sample)"
)


def extract_value_text(cell: str) -> str | None:
    """Return `cell` without ncu's annotations, or None if it marks a missing value."""
    text = _ANNOTATION.sub("", cell)
    return None if _MISSING_VALUE.fullmatch(text) else text


def parse_candidates(cell: str) -> dict[str, float]:
    """Return the value of `cell` by valid decimal separator: "1,420" has two, "1,42" has one."""
    text = _GROUPING_SPACE.sub("", cell)
    return {
        separator: float(text.replace("," if separator == "." else ".", "").replace(",", "."))
        for separator, pattern in _NUMBER_PATTERNS.items()
        if pattern.fullmatch(text)
    }


def infer_decimal_separator(cell: str) -> str | None:
    """Return the decimal separator of the locale that printed `cell`, if it is unambiguous."""
    if ("." not in cell and "," not in cell) or _UNLOCALIZED_NUMBER.fullmatch(cell):
        return None
    separators = list(parse_candidates(cell))
    return separators[0] if len(separators) == 1 else None


def is_time_unit(unit: str) -> bool:
    return unit in _NANOSECONDS


@lru_cache(maxsize=256)
def get_unit_scale(unit: str) -> float | None:
    """Return the factor from `unit` to base units (ns, byte, hz, per second), or None if it is unknown."""
    numerator, slash, denominator = unit.partition("/")
    if numerator == "1" and not slash:  # in text, a bare 1 is a value
        return None
    numerator_scale = _NANOSECONDS.get(numerator) or _get_count_scale(numerator)
    if not slash or numerator_scale is None:
        return numerator_scale
    if is_time_unit(denominator):
        return numerator_scale * (1e9 / _NANOSECONDS[denominator])
    denominator_scale = _get_count_scale(denominator)
    return None if denominator_scale is None else numerator_scale / denominator_scale


def _get_count_scale(unit: str) -> float | None:
    if match := _COUNT_UNIT.fullmatch(unit):
        return _PREFIXES[match[1]]
    return 1.0 if unit in ("", "1") else None
