from __future__ import annotations

from importlib import import_module

import click

from cutlt_ncu.api.source import DEFAULT_INSTRUCTION_COUNT, DEFAULT_LINE_COUNT, UNLIMITED, query_source
from cutlt_ncu.cli.output import Output, add_output_options, kernel_option

_RENDERER = "cutlt_ncu.render.source"


@click.command("source")
@click.argument("file")
@kernel_option
@click.option(
    "--launch", type=click.IntRange(0), metavar="N", help="Only this launch: its 0-based index in the file."
)
@click.option("--sass", is_flag=True, help="Show instructions, grouped by loop. Needs no -lineinfo.")
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help=f"[default: {DEFAULT_LINE_COUNT} lines, {DEFAULT_INSTRUCTION_COUNT} instructions]",
)
@click.option(
    "--line", type=click.IntRange(1), metavar="N", help="Show the instructions of this source line."
)
@click.option("--all", "show_all", is_flag=True, help="Show every kernel and, without --top, every row.")
@add_output_options()
def command(
    file: str,
    kernel: str | None,
    launch: int | None,
    sass: bool,
    top: int | None,
    line: int | None,
    show_all: bool,
    output: Output,
) -> None:
    """Print the hottest source lines or SASS instructions.

    FILE is a report, or the output of `ncu --page source --csv`; - is standard input.
    Needs neither a GPU nor ncu.
    """
    top = top or (UNLIMITED if show_all else None)
    result = query_source(
        file,
        kernel=kernel,
        launch=launch,
        sass=sass,
        top=top,
        line=line,
        max_disassembled=1 if output.format == "markdown" and not show_all else None,
        meanwhile=lambda: import_module(_RENDERER),
    )
    output.check_writable(result.input_files)
    output.emit(import_module(_RENDERER), result, show_all)
