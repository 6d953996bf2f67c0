"""Diagnose saved profiles."""

from __future__ import annotations

__lazy_modules__ = [
    "cutlt_ncu.diagnose",
    "cutlt_ncu.diagnose.minimum_work",
    "cutlt_ncu.api.analyze_timeline",
    "cutlt_ncu.api.quantity",
]

from collections.abc import Callable
from importlib import import_module
from os import PathLike, fspath

from cutlt_ncu.api.analyze_timeline import analyze_with_timelines
from cutlt_ncu.api.quantity import parse_quantity
from cutlt_ncu.diagnose import diagnose_profile
from cutlt_ncu.diagnose.minimum_work import add_minimum_work
from cutlt_ncu.model import Analysis, Language
from cutlt_ncu.read import load_profile
from cutlt_ncu.timeline.detection import find_timelines

StrPath = str | PathLike[str]


def analyze(
    path: StrPath,
    *more: StrPath,
    kernel: str | None = None,
    launch: int | None = None,
    language: Language | None = None,
    flops: float | str | None = None,
    bytes: float | str | None = None,
    meanwhile: Callable[[], None] | None = None,
) -> Analysis:
    """Diagnose reports, exports, timelines or directories of them.

    `kernel` is a regular expression for the name, `launch` a 0-based index in the file, and `language`
    overrides the detected one. `flops` and `bytes` are the least that one launch's problem needs, as numbers
    or as arithmetic such as "2*4096**3". `meanwhile` is called once, while a child process parses the report.
    Raises `CutltError` for unreadable input.
    """

    def import_later_stages() -> None:
        import_module("cutlt_ncu.diagnose")
        if meanwhile:
            meanwhile()

    min_flops = None if flops is None else parse_quantity(flops, "--flops")
    min_bytes = None if bytes is None else parse_quantity(bytes, "--bytes")
    paths = [fspath(p) for p in (path, *more)]
    if timelines := find_timelines(paths):
        analysis = analyze_with_timelines(paths, timelines, kernel, launch, language)
    else:
        profile = load_profile(paths, kernel=kernel, launch=launch, meanwhile=import_later_stages)
        analysis = diagnose_profile(profile, language)
    return add_minimum_work(analysis, min_flops, min_bytes) if min_flops or min_bytes else analysis
