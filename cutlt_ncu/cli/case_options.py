"""Options and progress output shared by the commands that take a bundled kernel."""

from __future__ import annotations

import math
from collections.abc import Callable

import click

from cutlt_ncu.cli.output import Command


def add_case_options(command: Command) -> Command:
    """Add `--variant`, `--shape` and `--dtype`."""
    for option in (
        click.option("--dtype", metavar="T", help="f64, f32, tf32, f16, bf16, i32, i8 or u8."),
        click.option("--shape", metavar="S", help="Extents joined by x, in the order that `kernels` lists."),
        click.option("--variant", metavar="V", help="A variant that `kernels` lists.  [default: tuned]"),
    ):
        command = option(command)
    return command


def add_timeout_option(default: float | None, help: str) -> Callable[[Command], Command]:
    """Add `--timeout`, in seconds."""

    def reject_nan(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
        if value is not None and math.isnan(value):
            raise click.BadParameter("nan is not a number of seconds.")
        return value

    return click.option(
        "--timeout",
        type=click.FloatRange(0, 10**6, min_open=True),
        default=default,
        callback=reject_nan,
        metavar="SECONDS",
        show_default=True,
        help=help,
    )


def report_progress(message: str) -> None:
    """Write `message` to standard error."""
    click.echo(message, err=True)
