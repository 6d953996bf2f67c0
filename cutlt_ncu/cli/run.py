"""`cutlt-ncu run`."""

from __future__ import annotations

import click

from cutlt_ncu.api.run import run_kernel
from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.cli.case_options import add_case_options
from cutlt_ncu.cli.output import Output, add_output_options
from cutlt_ncu.render import verification


@click.command("run")
@click.argument("kernel")
@add_case_options
@click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the random inputs.")
@add_output_options()
def command(
    kernel: str, variant: str | None, shape: str | None, dtype: str | None, seed: int, output: Output
) -> None:
    """Run a bundled kernel on the GPU, and check it against a float64 reference.

    It uses the configuration that `tune` stored, if there is one. A wrong result gives exit status 1.
    """
    result = run_kernel(CaseRequest(kernel, variant, shape, dtype), seed)
    output.emit(verification, result)
    result.raise_for_failure()
