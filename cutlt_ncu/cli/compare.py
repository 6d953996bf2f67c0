"""`cutlt-ncu compare`."""

from __future__ import annotations

from typing import Any, get_args

import click

from cutlt_ncu.api.compare import compare
from cutlt_ncu.cli.output import Output, add_output_options, all_option, kernel_option
from cutlt_ncu.errors import CheckError, InputError
from cutlt_ncu.model.comparison import GateCondition
from cutlt_ncu.render import comparison as renderer


@click.command("compare")
@click.argument("before")
@click.argument("after")
@kernel_option
@click.option("--before-launch", type=click.IntRange(0), metavar="N", help="Use only this launch of BEFORE.")
@click.option("--after-launch", type=click.IntRange(0), metavar="N", help="Use only this launch of AFTER.")
@click.option(
    "--fail-if-slower",
    type=click.FloatRange(0),
    metavar="PCT",
    help="Exit with status 1 if the total or a kernel takes over PCT percent longer, "
    "and 2 if the profiles are inconclusive.",
)
@click.option(
    "--allow",
    type=click.Choice(get_args(GateCondition)),
    multiple=True,
    help="Evaluate the gate despite this condition. Repeatable.",
)
@click.option("--total-only", is_flag=True, help="Gate only the total, not the individual kernels.")
@all_option
@add_output_options("html")
def command(before: str, after: str, show_all: bool, output: Output, **options: Any) -> None:
    """Show what changed between two profiles, and why.

    BEFORE and AFTER are anything that `analyze` reads, or its JSON answer. To compare two launches of one
    file, name it twice and give --before-launch and --after-launch.
    """
    comparison = compare(before, after, **options)
    output.check_writable((before, after, *comparison.input_files))
    output.emit(renderer, comparison, show_all)
    if comparison.gate and comparison.gate.status != "passed":
        error_type = CheckError if comparison.gate.status == "failed" else InputError
        raise error_type(renderer.format_gate_error(comparison.gate))
