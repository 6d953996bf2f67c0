"""The skill directory of each coding agent."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

SKILL_NAME = "cutlt-ncu"


@dataclass(frozen=True)
class Agent:
    title: str
    user_directory: str  # relative to the home directory
    project_directory: str  # relative to the project root
    environment_variable: str = ""  # overrides user_directory
    uses_git_root: bool = False  # its project root is the nearest ancestor with .git

    def get_skill_directory(self, project: bool) -> Path:
        if project:
            candidates = (Path.cwd(), *Path.cwd().parents) if self.uses_git_root else ()
            root = next((path for path in candidates if (path / ".git").exists()), Path.cwd())
            return root / self.project_directory / "skills" / SKILL_NAME
        return Path(
            os.environ.get(self.environment_variable) or Path.home() / self.user_directory,
            "skills",
            SKILL_NAME,
        )


AGENTS = {
    "claude": Agent("Claude Code", ".claude", ".claude", "CLAUDE_CONFIG_DIR"),
    "codex": Agent("Codex", ".agents", ".agents"),
    "cursor": Agent("Cursor", ".cursor", ".cursor"),
    "kimi": Agent("Kimi Code", ".kimi-code", ".kimi-code", "KIMI_CODE_HOME", uses_git_root=True),
    "gemini": Agent("Gemini CLI", ".gemini", ".gemini"),
    "copilot": Agent("GitHub Copilot", ".copilot", ".github"),
    "opencode": Agent("OpenCode", ".config/opencode", ".opencode"),
}
# All but Claude Code also read Codex's directory, and would list a second copy twice.
DEFAULT_AGENTS = ("claude", "codex")


def resolve_skill_directories(
    agents: Collection[str], project: bool, targets: Collection[Path] = ()
) -> list[Path]:
    """Return the skill directory of each agent and target. A target may be that directory itself."""
    directories = [AGENTS[agent].get_skill_directory(project) for agent in agents]
    directories += [target if target.name == SKILL_NAME else target / SKILL_NAME for target in targets]
    return list(dict.fromkeys(directory.expanduser().resolve() for directory in directories))
