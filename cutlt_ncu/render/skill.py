"""The status lines of `skill install` and `skill uninstall`."""

import os
from collections.abc import Sequence
from pathlib import Path

from cutlt_ncu.api.skill import SkillRemoval


def format_installations(directories: Sequence[Path]) -> str:
    return "\n".join(f"Installed the skill in {_format_path(directory)}" for directory in directories)


def format_removals(removals: Sequence[SkillRemoval]) -> str:
    lines = (
        f"Removed the skill from {_format_path(removal.directory)}"
        + (", but kept added or modified files" if removal.has_remaining_files else "")
        for removal in removals
    )
    return "\n".join(lines) or "No installed skill was found to remove."


def _format_path(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
