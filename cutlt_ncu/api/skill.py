"""Install or remove the agent skill."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cutlt_ncu.skill import installation
from cutlt_ncu.skill.agents import AGENTS, DEFAULT_AGENTS, resolve_skill_directories


@dataclass(frozen=True)
class SkillRemoval:
    directory: Path
    has_remaining_files: bool


def install_skill(
    agents: Sequence[str], all_agents: bool, project: bool, targets: Sequence[Path]
) -> list[Path]:
    """Return the directories written. With no `agents` or `targets`, install for all agents."""
    if all_agents or not (agents or targets):
        agents = [*agents, *DEFAULT_AGENTS]
    directories = resolve_skill_directories(agents, project, targets)
    installation.install_files(directories)
    return directories


def uninstall_skill(
    agents: Sequence[str], all_agents: bool, project: bool, targets: Sequence[Path]
) -> list[SkillRemoval]:
    """If the arguments select no directory, remove every installation."""
    if all_agents or (project and not agents and not targets):
        agents = list(AGENTS)
    directories = resolve_skill_directories(agents, project, targets) or installation.list_installations()
    removed = [directory for directory in directories if installation.remove_files(directory)]
    installation.prune_registry()
    return [SkillRemoval(directory, directory.exists()) for directory in removed]
