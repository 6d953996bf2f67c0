"""`cutlt-ncu tune`."""

from __future__ import annotations

import click

from cutlt_ncu.api.tune import tune_kernel
from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.cli.case_options import add_case_options, add_timeout_option, report_progress
from cutlt_ncu.cli.output import Output, add_output_options
from cutlt_ncu.hardware.architectures import DEFAULT_ARCHITECTURE
from cutlt_ncu.render import tuning


@click.command("tune")
@click.argument("kernel")
@add_case_options
@click.option("--dry-run", is_flag=True, help="Only compile, and show what would be timed. Needs no GPU.")
@click.option("--arch", metavar="ARCH", help="The architecture for --dry-run.  [default: sm_90]")
@add_timeout_option(60, "Timeout for compiling, verifying or timing one configuration.")
@add_output_options()
def command(
    kernel: str,
    variant: str | None,
    shape: str | None,
    dtype: str | None,
    dry_run: bool,
    arch: str | None,
    timeout: float,
    output: Output,
) -> None:
    """Search a bundled kernel's tile shapes and hints with cuTile's tuner.

    Configurations that spill, fail to compile, give a wrong result, hang or crash are rejected. The
    fastest is stored for this GPU, compiler, shape and dtype, and `run`, `bench` and `profile` use it.
    """
    if arch and not dry_run:
        raise click.UsageError("--arch requires --dry-run; a full search compiles for the current GPU.")
    result = tune_kernel(
        CaseRequest(kernel, variant, shape, dtype),
        dry_run_arch=(arch or DEFAULT_ARCHITECTURE) if dry_run else None,
        timeout_seconds=timeout,
        report_progress=report_progress,
    )
    output.emit(tuning, result)
    result.raise_for_failure()
