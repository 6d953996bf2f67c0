"""`cutlt-ncu trace`."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.api.trace", "cutlt_ncu.render"]

from functools import partial
from pathlib import Path
from typing import Any

import click

from cutlt_ncu.api.trace import trace
from cutlt_ncu.cli.case_options import add_timeout_option
from cutlt_ncu.cli.output import Output, add_output_options, all_option
from cutlt_ncu.cli.program_command import ProgramCommand, emit_run, get_program
from cutlt_ncu.render import timeline as renderer


@click.command("trace", cls=ProgramCommand)
@click.argument("names", nargs=-1, metavar="-- PROGRAM [ARG]...")
@click.option("--out-dir", type=click.Path(path_type=Path), default="nsys_reports", show_default=True)
@click.option("--nsys", type=click.Path(exists=True, dir_okay=False), help="The nsys to use.")
@add_timeout_option(None, "Stop the program after this long, and analyze what was recorded.")
@all_option
@add_output_options("html")
def command(names: tuple[str, ...], show_all: bool, output: Output, **options: Any) -> None:
    """Run a program once under Nsight Systems, and show where its GPU time goes.

    \b
      cutlt-ncu trace -- python train.py --steps 20

    Needs no counter permission. The timeline, a run record and the answer are saved in --out-dir, without
    the environment or the arguments, and never overwritten. The program's output goes to standard error.
    """
    if names or not (program := get_program()):
        raise click.UsageError("Give a program after `--`:\n  cutlt-ncu trace -- ./my_app --size 4096")
    emit_run(partial(trace, program, **options), renderer, output, options["out_dir"], show_all)
