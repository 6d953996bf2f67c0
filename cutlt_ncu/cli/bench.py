"""`cutlt-ncu bench`."""

from __future__ import annotations

import click

from cutlt_ncu.api.bench import benchmark_kernels
from cutlt_ncu.cli.case_options import add_timeout_option, report_progress
from cutlt_ncu.cli.output import Output, add_output_options
from cutlt_ncu.harness.baselines import BASELINE_NAMES
from cutlt_ncu.render import benchmark
from cutlt_ncu.render.message import resolve_messages


@click.command("bench")
@click.argument("kernels", nargs=-1, metavar="[KERNEL]...")
@click.option(
    "--variant", "variants", multiple=True, metavar="V,...", help="Variants, or `all`.  [default: tuned]"
)
@click.option("--shape", "shapes", multiple=True, metavar="S,...", help="Shapes and sweeps; see above.")
@click.option(
    "--dtype", "dtypes", multiple=True, metavar="T,...", help="Dtypes.  [default: each kernel's first]"
)
@click.option(
    "--peer",
    "baseline_names",
    multiple=True,
    type=click.Choice([*BASELINE_NAMES, "none"]),
    help="A baseline library. Repeatable.  [default: all installed]",
)
@click.option(
    "--samples", type=click.IntRange(2, 10_000), help="Timed launches.  [default: 10 to 200, by time]"
)
@add_timeout_option(600, "Timeout for one case.")
@add_output_options("csv")
def command(
    kernels: tuple[str, ...],
    variants: tuple[str, ...],
    shapes: tuple[str, ...],
    dtypes: tuple[str, ...],
    baseline_names: tuple[str, ...],
    samples: int | None,
    timeout: float,
    output: Output,
) -> None:
    """Verify bundled kernels, then time them against CuPy, cuBLAS and PyTorch, with a cold L2.

    KERNEL may be a glob; the default is all. In a shape, any extent may be START:STOP:STEP, STOP
    included, and a single extent applies to every dimension.

    \b
      cutlt-ncu bench 'matmul*' --dtype bf16
      cutlt-ncu bench matmul --shape 1024:8192:1024 --format csv
      cutlt-ncu bench softmax --variant all --shape 4096x1024,4096x8192
    """
    result = benchmark_kernels(
        kernels,
        variants=variants,
        shapes=shapes,
        dtypes=dtypes,
        baseline_names=baseline_names,
        sample_count=samples,
        timeout_seconds=timeout,
        report_progress=report_progress,
    )
    if output.format == "csv":  # no column holds the notes
        for note in resolve_messages(result.notes):
            report_progress(note)
    output.emit(benchmark, result)
    result.raise_for_failure()
