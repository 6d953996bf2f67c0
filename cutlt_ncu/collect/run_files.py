"""Name a run's files, so that no run overwrites another."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.files import write_atomically
from cutlt_ncu.model.run_record import RunRecord
from cutlt_ncu.model.run_record_format import RUN_RECORD_SUFFIX, dump_run_record

_LAUNCHER = re.compile(r"python|pypy|torchrun|(?:uv|env)$")
_GITIGNORE = "# Reports contain source code and command lines.\n*\n"


def get_program_name(program: Sequence[str]) -> str:
    """Return `train` for `python -u train.py`, and `my_app` for `./my_app`; never one of its arguments."""
    name = Path(program[0]).name
    if not _LAUNCHER.match(name):
        return Path(name).stem
    for previous, argument in itertools.pairwise(program):
        if previous == "-m":
            return argument
        is_option_or_assignment = argument.startswith("-") or "=" in argument
        if argument.endswith(".py") and not is_option_or_assignment:
            return Path(argument).stem
        is_option_value = (previous.startswith("-") and "=" not in previous) or Path(previous).name == "uv"
        if previous == "-c" or not (
            is_option_or_assignment or is_option_value or _LAUNCHER.match(Path(argument).name)
        ):
            break
    return name


@contextmanager
def reserve_stem(directory: Path, name: str) -> Iterator[Path]:
    """Yield the first of `directory/NAME`, `NAME-2`, ... that has no files.

    A run record with the status "interrupted" reserves it, so a report never exists without a record. If
    the run saves nothing else, the record and a newly created `directory` are removed.
    """
    name = re.sub(r"[^\w-]+", "_", name)[:60].strip("_-") or "program"
    is_new_directory = not directory.exists()
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if is_new_directory:
            (directory / ".gitignore").write_text(_GITIGNORE)
        stem = next(filter(_try_reserve, map(directory.joinpath, names)))
    except OSError as error:
        raise InputError(
            f"Cannot write in {directory}: {error.strerror}.\nChoose another --out-dir."
        ) from error
    try:
        yield stem
    finally:
        with suppress(OSError):
            if not any(
                path.stat().st_size
                for path in _list_files(stem)
                if path.name != stem.name + RUN_RECORD_SUFFIX
            ):
                for path in _list_files(stem):
                    path.unlink()
            if is_new_directory and [path.name for path in directory.iterdir()] == [".gitignore"]:
                (directory / ".gitignore").unlink()
                directory.rmdir()


def save_run_record(stem: Path, record: RunRecord) -> None:
    path = stem.with_suffix(RUN_RECORD_SUFFIX)
    try:
        write_atomically(path, dump_run_record(record))
    except OSError as error:
        raise HostError(f"Cannot write {path}: {error.strerror}.") from error


def find_report(stem: Path) -> Path | None:
    """Return the `.ncu-rep` or compressed `.ncu-repz` file that ncu wrote for `stem`."""
    return next((p for p in _list_files(stem) if p.suffix.startswith(".ncu-rep") and p.stat().st_size), None)


def _list_files(stem: Path) -> list[Path]:
    """Return the existing files with the suffixes that `profile` and `trace` write."""
    suffixes = (".ncu-rep", ".ncu-repz", ".csv", ".sqlite", ".md", RUN_RECORD_SUFFIX)
    return [path for path in map(stem.with_suffix, suffixes) if path.exists()]


def _try_reserve(stem: Path) -> bool:
    if _list_files(stem):
        return False
    try:
        with stem.with_suffix(RUN_RECORD_SUFFIX).open("x", encoding="utf-8") as file:
            file.write(dump_run_record(RunRecord("interrupted")))
    except FileExistsError:
        return False
    return True
