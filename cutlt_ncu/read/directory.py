"""Find and read the profiles in a directory."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Message, Profile
from cutlt_ncu.model.run_record_format import RUN_RECORD_SUFFIX
from cutlt_ncu.read.input_file import PROFILE_HINT, REPORT_SUFFIXES, NotAProfileError, format_input_name


def read_directory(
    directory: str, read_file: Callable[[str], Profile], parse_reports: Callable[[Sequence[str]], None]
) -> list[Profile]:
    """Return the profiles in `directory`, or else in its subdirectories.

    A damaged or failed profile is named in a warning, and any other file in a note.
    """
    profiles: list[Profile] = []
    errors: dict[Path, InputError] = {}
    loaded_patterns: set[str] = set()
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        report_stems: set[Path] = set()
        paths = sorted(Path(directory).glob(pattern), key=_get_sort_key)
        files = [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # noqa: PTH110, PTH113
        parse_reports([str(file) for file in files])
        for file in files:
            uncompressed = _remove_compression_suffix(file)
            is_report = uncompressed.suffix in REPORT_SUFFIXES
            # `profile` saves an export of the same launches, and a run record, beside each report.
            is_duplicate = file.suffix not in REPORT_SUFFIXES and uncompressed.with_suffix("") in report_stems
            if is_duplicate or file.name.endswith(RUN_RECORD_SUFFIX):
                continue
            try:
                profiles.append(read_file(str(file)))
            except InputError as error:
                errors[file] = error
            else:
                loaded_patterns.add(_get_name_pattern(file))
                report_stems.update([uncompressed.with_suffix("")] if is_report else [])
        if profiles:
            break
    lost = {file: error for file, error in errors.items() if _is_lost_profile(file, error, loaded_patterns)}
    if profiles:
        warnings = tuple(
            Message("read.skipped_file", file=str(file), reason=str(error.__cause__).partition("\n")[0])
            for file, error in lost.items()
        )
        others = tuple(str(file.relative_to(directory)) for file in errors if file not in lost)
        notes = (Message("read.other_files", file=directory, names=others),) if others else ()
        return [*profiles, Profile((), notes=notes, warnings=warnings, files=tuple(map(str, lost)))]
    raise InputError(
        f"{format_input_name(directory)}: directory contains no {'readable ' * bool(lost)}ncu reports or "
        f"exports.\n{next(iter(lost.values()), PROFILE_HINT)}"
    )


def _remove_compression_suffix(file: Path) -> Path:
    return file.with_suffix("") if file.suffix in (".gz", ".zst") else file


def _get_name_pattern(file: Path) -> str:
    return re.sub(r"\d+", "0", _remove_compression_suffix(file).name)


def _is_lost_profile(file: Path, error: InputError, loaded_patterns: set[str]) -> bool:
    """A name that differs from a profile's only in its digits, such as rank1.log, is another rank's."""
    return (
        not isinstance(error, NotAProfileError)
        or _remove_compression_suffix(file).suffix in REPORT_SUFFIXES
        or (file.suffix == ".csv" and not file.stat().st_size)
        or _get_name_pattern(file) in loaded_patterns
    )


def _get_sort_key(file: Path) -> tuple[bool, str]:
    """Sort reports first, then in natural order: rank2 before rank10."""
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))
    return _remove_compression_suffix(file).suffix not in REPORT_SUFFIXES, padded
