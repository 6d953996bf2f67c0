"""Compare two profiles."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.api.analyze_timeline", "cutlt_ncu.comparison.timelines"]

import math
import shutil
from collections.abc import Collection
from os import fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from cutlt_ncu.api.analyze import StrPath, analyze
from cutlt_ncu.api.analyze_timeline import load_timeline_answer
from cutlt_ncu.comparison import compare_analyses
from cutlt_ncu.comparison.gate import GatePolicy
from cutlt_ncu.comparison.timelines import compare_timelines
from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Analysis, Comparison
from cutlt_ncu.model.comparison import GateCondition
from cutlt_ncu.read.answer import is_answer, read_answer
from cutlt_ncu.read.launch_filter import LaunchFilter
from cutlt_ncu.timeline.detection import is_timeline_answer


def compare(
    before: StrPath,
    after: StrPath,
    *,
    kernel: str | None = None,
    before_launch: int | None = None,
    after_launch: int | None = None,
    fail_if_slower: float | None = None,
    allow: Collection[GateCondition] = (),
    total_only: bool = False,
) -> Comparison:
    """Compare the total time of two profiles, or two launches of one, then their kernels pair by pair.

    Each side is an input of `analyze` or its JSON answer. With `fail_if_slower`, a percentage, the result
    has a `gate`; a failed gate raises nothing. `allow` and `total_only` configure the gate.
    """
    if fspath(before) == fspath(after) == "-":
        raise InputError("Standard input can be read only once.\nSave it to a file, and name that twice.")
    if fail_if_slower is None and (allow or total_only):
        raise InputError("--allow and --total-only configure the gate.\nAdd --fail-if-slower PCT.")
    if fail_if_slower is not None and not 0 <= fail_if_slower < math.inf:
        raise InputError(f"--fail-if-slower needs a finite percentage, such as 5; got {fail_if_slower}.")
    if not set(allow) <= set(get_args(GateCondition)):
        raise InputError(f"allow={allow!r}: expected a collection of {', '.join(get_args(GateCondition))}.")
    old = _load_analysis(fspath(before), kernel, before_launch)
    new = _load_analysis(fspath(after), kernel, after_launch)
    policy = None if fail_if_slower is None else GatePolicy(fail_if_slower, tuple(allow), total_only)
    if (old.timeline or new.timeline) and not (old.kernels and new.kernels):
        return compare_timelines(old, new, policy, is_filtered=kernel is not None)
    per_launch = before_launch is not None or after_launch is not None
    return compare_analyses(old, new, policy, kernel=kernel, per_launch=per_launch)


def _load_analysis(path: str, kernel: str | None, launch: int | None) -> Analysis:
    if is_answer(path):
        if is_timeline_answer(path):
            return load_timeline_answer(path, kernel, launch)
        return read_answer(path, LaunchFilter.parse(kernel, launch), CAUSES)
    if Path(path).is_fifo():  # `<(git show main:baseline.json)`: detecting the format would consume the pipe
        with TemporaryDirectory() as directory, Path(path).open("rb") as pipe:
            copy_path = Path(directory, Path(path).name)
            with copy_path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
            return _load_analysis(str(copy_path), kernel, launch)
    return analyze(path, kernel=kernel, launch=launch)
