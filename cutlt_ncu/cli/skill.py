"""`cutlt-ncu skill`: install or remove the agent skill."""

from pathlib import Path

import click

from cutlt_ncu.api.skill import install_skill, uninstall_skill
from cutlt_ncu.render.skill import format_installations, format_removals
from cutlt_ncu.skill.agents import AGENTS

_LOCATION_OPTIONS: list[click.Parameter] = [
    *(
        click.Option([f"--{name}"], is_flag=True, help=f"For {agent.title}.")
        for name, agent in AGENTS.items()
    ),
    click.Option(["--all-agents"], is_flag=True, help="For all of these."),
    click.Option(["--project"], is_flag=True, help="In the current directory, not the home directory."),
    click.Option(
        ["--target", "targets"],
        type=click.Path(file_okay=False, path_type=Path),
        multiple=True,
        help="In this skills directory.",
    ),
]


@click.group("skill")
def command() -> None:
    """Install or remove the agent skill. Files that it did not write are never changed."""


@command.command(params=list(_LOCATION_OPTIONS))
def install(all_agents: bool, project: bool, targets: tuple[Path, ...], **flags: bool) -> None:
    """Install or upgrade the skill; by default, for all agents."""
    agents = [name for name in AGENTS if flags[name]]
    click.echo(format_installations(install_skill(agents, all_agents, project, targets)))


@command.command(params=list(_LOCATION_OPTIONS))
def uninstall(all_agents: bool, project: bool, targets: tuple[Path, ...], **flags: bool) -> None:
    """Remove the skill; by default, every installation."""
    agents = [name for name in AGENTS if flags[name]]
    click.echo(format_removals(uninstall_skill(agents, all_agents, project, targets)))
