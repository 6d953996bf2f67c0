"""Analyze timelines, alone or with ncu profiles of the same program."""

from __future__ import annotations

# Before Python 3.15 every `analyze` imports this module, so the stage, with NumPy, is imported on use.
__lazy_modules__ = ["cutlt_ncu.diagnose", "cutlt_ncu.diagnose.run_shares"]

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from cutlt_ncu.diagnose import diagnose_profile
from cutlt_ncu.diagnose.run_shares import estimate_run_speedup
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Analysis, Language, Message, Profile
from cutlt_ncu.model.run_record_format import RUN_RECORD_SUFFIX
from cutlt_ncu.read import load_profile
from cutlt_ncu.read.launch_filter import LaunchFilter
from cutlt_ncu.timeline.detection import remove_duplicates

_LAUNCH_ERROR = "A launch index selects a launch of an ncu profile, not of a timeline.\nUse --kernel REGEX."


def analyze_with_timelines(
    paths: Sequence[str],
    timelines: Mapping[str, Sequence[str]],
    kernel: str | None,
    launch: int | None,
    language: Language | None,
) -> Analysis:
    """`timelines` maps those of `paths` that are or contain timelines to their timeline files."""
    stage = import_module("cutlt_ncu.timeline.analysis")
    files = remove_duplicates([file for group in timelines.values() for file in group])
    directory_files = {file for file in files if file not in timelines}
    pattern = LaunchFilter.parse(kernel, launch).kernel
    profile = _load_other_inputs(paths, timelines, kernel, launch)
    if profile is None and launch is not None:
        raise InputError(_LAUNCH_ERROR)
    try:
        analysis: Analysis = stage.analyze_timelines(files, pattern, directory_files)
    except InputError as error:
        if profile is None or len(directory_files) < len(files):
            raise
        diagnosis = diagnose_profile(profile, language)
        note = Message("timeline.skipped", reason=str(error).partition("\n")[0])
        return replace(diagnosis, notes=(*diagnosis.notes, note))
    if profile is None:
        return analysis
    diagnosis = diagnose_profile(profile, language)
    entries = stage.assign_run_shares(diagnosis.kernels, analysis.timeline)
    if not (matched_count := sum(entry.run_share is not None for entry in entries)):
        entries = diagnosis.kernels
    note = Message("timeline.shares_assigned", matched_count=matched_count, count=len(entries))
    return replace(
        diagnosis,
        kernels=entries,
        warnings=(*analysis.warnings, *diagnosis.warnings),
        notes=(note, *analysis.notes, *_omit_timeline_files(diagnosis.notes, timelines)),
        run_speedup=estimate_run_speedup(entries),
        timeline=analysis.timeline,
        input_files=(*analysis.input_files, *diagnosis.input_files),
        run_records={**analysis.run_records, **diagnosis.run_records},
    )


def _omit_timeline_files(
    notes: Sequence[Message], timelines: Mapping[str, Sequence[str]]
) -> Iterator[Message]:
    """Remove the files of `timelines` from the ncu reader's list of a directory's unread files."""
    files = {Path(file) for group in timelines.values() for file in group}
    for note in notes:
        if note.code != "read.other_files":
            yield note
        elif names := [name for name in note.values["names"] if Path(note.values["file"], name) not in files]:
            yield Message(note.code, file=note.values["file"], names=tuple(names))


def load_timeline_answer(path: str, kernel: str | None, launch: int | None) -> Analysis:
    if launch is not None:
        raise InputError(_LAUNCH_ERROR)
    reader = import_module("cutlt_ncu.timeline.saved_answer")
    analysis: Analysis = reader.read_timeline_answer(path, LaunchFilter.parse(kernel, None).kernel)
    return analysis


def _load_other_inputs(
    paths: Sequence[str], timelines: Mapping[str, Sequence[str]], kernel: str | None, launch: int | None
) -> Profile | None:
    # A shell glob also matches run records.
    others = [path for path in paths if path not in timelines and not path.endswith(RUN_RECORD_SUFFIX)]
    if directories := [path for path in timelines if path != "-" and Path(path).is_dir()]:
        with suppress(InputError):  # a directory of timelines need not contain an ncu profile
            return load_profile([*others, *directories], kernel=kernel, launch=launch)
    return load_profile(others, kernel=kernel, launch=launch) if others else None
