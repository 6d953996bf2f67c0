"""`cutlt-ncu profile`."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.api.profile", "cutlt_ncu.render"]

from functools import partial
from pathlib import Path
from typing import Any

import click

from cutlt_ncu.api.profile import profile
from cutlt_ncu.cli.case_options import add_case_options, add_timeout_option
from cutlt_ncu.cli.output import Output, add_output_options, all_option
from cutlt_ncu.cli.program_command import ProgramCommand, emit_run, get_program
from cutlt_ncu.render import analysis as renderer


@click.command("profile", cls=ProgramCommand)
@click.argument("names", nargs=-1, metavar="KERNEL | -- PROGRAM [ARG]...")
@add_case_options
@click.option("--kernel", metavar="REGEX", help="Only the program's kernels whose signature matches.")
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help="Run twice, to profile the N costliest kernels."
)
@click.option(
    "--max-launches", type=click.IntRange(1), metavar="N", help="The cap on profiled launches.  [default: 64]"
)
@click.option("--out-dir", type=click.Path(path_type=Path), default="ncu_reports", show_default=True)
@click.option("--ncu", type=click.Path(path_type=Path), help="The ncu to use, or its directory.")
@add_timeout_option(None, "Stop ncu and the program after this long, and analyze what was collected.")
@click.option(
    "--ncu-arg", "ncu_args", multiple=True, metavar="ARG", help="For ncu; replaces the default. Repeatable."
)
@all_option
@add_output_options("html")
def command(names: tuple[str, ...], show_all: bool, output: Output, **options: Any) -> None:
    """Run a bundled kernel or any program under `ncu --set full`, and diagnose it.

    \b
      cutlt-ncu profile matmul --variant naive
      cutlt-ncu profile -- ./my_app --size 4096
      cutlt-ncu profile --top 3 -- python train.py

    The report, its raw CSV, a run record and the advice are saved in --out-dir, and never overwritten. A
    program runs once, and the first two launches of each kernel and launch configuration are profiled; its
    output goes to standard error. With no GPU, a bundled kernel is compiled and inspected instead.
    """
    program = get_program()
    if len(names) + bool(program) != 1:
        raise click.UsageError(
            "Give one bundled kernel, or a program after `--`:\n"
            "  cutlt-ncu profile matmul\n  cutlt-ncu profile -- ./my_app --size 4096"
        )
    emit_run(partial(profile, program or names[0], **options), renderer, output, options["out_dir"], show_all)
