"""A command that takes a user's program after `--`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import click

from cutlt_ncu.cli.output import Output
from cutlt_ncu.errors import CutltError, InputError
from cutlt_ncu.model import Analysis

_PROGRAM_KEY = "cutlt_ncu.program"


class ProgramCommand(click.Command):
    """click does not parse the arguments after `--`; `get_program` returns them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        separator_index = args.index("--") if "--" in args else len(args)
        ctx.meta[_PROGRAM_KEY] = args[separator_index + 1 :]
        try:
            return super().parse_args(ctx, args[:separator_index])
        except click.NoSuchOption as error:
            hint = "A program and its options go after `--`."
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from error


def get_program() -> list[str]:
    program: list[str] = click.get_current_context().meta[_PROGRAM_KEY]
    return program


def emit_run(
    run: Callable[[], Analysis], renderer: ModuleType, output: Output, output_directory: Path, show_all: bool
) -> None:
    """Check `output`, call `run`, and write its result, even a partial one, there and beside its report."""
    output.check_writable(get_program())
    parent = output.path and output.path.resolve().parent
    if parent and not parent.is_dir() and parent != output_directory.resolve():
        raise InputError(f"Cannot write {output.path}: its directory does not exist.")

    def emit(analysis: Analysis) -> None:
        for report in map(Path, analysis.run_records):
            Output("markdown", report.with_suffix(".md")).emit(renderer, analysis, show_all)
        output.check_writable(analysis.input_files)
        output.emit(renderer, analysis, show_all)

    try:
        analysis = run()
    except CutltError as error:
        if isinstance(error.partial_result, Analysis):
            emit(error.partial_result)
        raise
    emit(analysis)
