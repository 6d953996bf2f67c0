"""`cutlt-ncu doctor`: which commands work on this host, and how to fix the others."""

__lazy_modules__ = ["cutlt_ncu.api.doctor", "cutlt_ncu.render.doctor"]

from pathlib import Path

import click

import cutlt_ncu.render.doctor as renderer
from cutlt_ncu.api.doctor import check_host
from cutlt_ncu.cli.output import Output, add_output_options


@click.command("doctor")
@click.option("--ncu", type=click.Path(path_type=Path), help="The ncu executable to check, or its directory.")
@add_output_options()
def command(ncu: Path | None, output: Output) -> None:
    """Check the GPU, driver, MIG mode, ncu, counter permission and compiler. Read-only."""
    output.emit(renderer, check_host(ncu))
