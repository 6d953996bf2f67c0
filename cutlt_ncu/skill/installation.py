"""Install and remove the skill, changing only unmodified files that this module wrote.

Each installation has a manifest with the hash of each file. A registry in the user's data directory
lists the installations.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.files import write_atomically
from cutlt_ncu.skill.agents import AGENTS, resolve_skill_directories

FORMAT = 1
MANIFEST = ".cutlt-ncu.json"
LAUNCHER = "scripts/cutlt-ncu"
INTERPRETER = "scripts/python-path"  # read by the launcher


def install_files(directories: Sequence[Path]) -> None:
    """Install or upgrade the skill in each directory. On a conflicting file, change nothing."""
    files = _read_skill_files()
    with _translate_os_errors():
        plans = [_list_writable_files(directory, files) for directory in directories]
        for directory, names in zip(directories, plans, strict=True):
            for name in names:
                _write_file(directory / name, files[name])
                if name == LAUNCHER:
                    mode = (directory / name).stat().st_mode
                    (directory / name).chmod(mode | (mode & 0o444) >> 2)  # executable wherever readable
            _write_json_value(
                directory / MANIFEST, "files", {name: _compute_hash(files[name]) for name in names}
            )
            _write_registry([*list_installations(), directory])


def remove_files(directory: Path) -> bool:
    """Remove the unchanged files of the skill in `directory`. False if none was installed there."""
    with _translate_os_errors():
        if not (directory / MANIFEST).is_file():
            return False
        for name in _list_unmodified_files(directory):
            (directory / name).unlink()
        (directory / MANIFEST).unlink()
        with suppress(OSError):  # fails unless it is empty
            (directory / "scripts").rmdir()
        with suppress(OSError):
            directory.rmdir()
    return True


def list_installations() -> list[Path]:
    """Return the installations in the registry and in the agents' user directories."""
    known = [
        *(Path(str(name)) for name in _read_json_value(_get_registry_path(), "folders", list)),
        *resolve_skill_directories(AGENTS, project=False),
    ]
    return [directory for directory in dict.fromkeys(known) if os.path.isfile(directory / MANIFEST)]  # noqa: PTH113


def prune_registry() -> None:
    """Drop removed installations. The registry is deleted with the last skill, which install.sh relies on."""
    with _translate_os_errors():
        _write_registry(list_installations())


def _read_skill_files() -> dict[str, bytes]:
    package_directory = Path(__file__).resolve().parent
    # A wheel has the files in skill_files; in a checkout they are at the root.
    source = (
        package_directory / "skill_files"
        if (package_directory / "skill_files").is_dir()
        else package_directory.parent.parent
    )
    files = {name: (source / name).read_bytes() for name in ("SKILL.md", LAUNCHER)}
    return files | {INTERPRETER: os.fsencode(Path(sys.executable).as_posix()) + b"\n"}


def _list_writable_files(directory: Path, files: dict[str, bytes]) -> list[str]:
    """Return the names to write. An identical file outside the manifest, as in a clone, is skipped."""
    unchanged = _list_unmodified_files(directory)
    names = [name for name in files if name in unchanged or not os.path.lexists(directory / name)]
    for name in files.keys() - names:
        if not (directory / name).is_file() or (directory / name).read_bytes() != files[name]:
            raise InputError(
                f"{directory / name} was modified or not written by cutlt-ncu, so no skill was installed.\n"
                "Move it and run this again, or choose another directory with --target."
            )
    return names


def _list_unmodified_files(directory: Path) -> list[str]:
    hashes = _read_json_value(directory / MANIFEST, "files", dict)
    # A project's manifest comes from its repository, so only these three names are trusted.
    paths = {name: directory / name for name in ("SKILL.md", LAUNCHER, INTERPRETER) if name in hashes}
    return [
        name
        for name, path in paths.items()
        if path.is_file() and not path.is_symlink() and _compute_hash(path.read_bytes()) == hashes[name]
    ]


def _get_registry_path() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "cutlt-ncu", "skills.json")


def _write_registry(directories: Sequence[Path]) -> None:
    if directories:
        _write_json_value(_get_registry_path(), "folders", sorted(set(map(str, directories))))
    else:
        _get_registry_path().unlink(missing_ok=True)


def _read_json_value(path: Path, key: str, expected_type: type) -> Any:
    """Return an empty `expected_type` for a missing or invalid file, which therefore lists nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if isinstance(value := json.loads(path.read_bytes())[key], expected_type):
            return value
    return expected_type()


def _write_json_value(path: Path, key: str, value: object) -> None:
    _write_file(path, json.dumps({"format": FORMAT, key: value}, indent=2).encode() + b"\n")


def _write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():  # a manifest from a cloned project must not redirect the write
        path.unlink()
    write_atomically(path, content)


def _compute_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HostError(
            f"Cannot change {error.filename}: {error.strerror}.\n"
            "Fix that, or choose a directory with --target."
        ) from error
