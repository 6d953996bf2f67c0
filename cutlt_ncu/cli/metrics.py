from __future__ import annotations

from importlib import import_module

import click

from cutlt_ncu.api.metrics import query_metrics
from cutlt_ncu.cli.output import Output, add_output_options, kernel_option

_RENDERER = "cutlt_ncu.render.metrics"


@click.command("metrics")
@click.argument("file")
@click.argument("patterns", nargs=-1, metavar="[REGEX]...")
@kernel_option
@click.option(
    "--launch", type=click.IntRange(0), metavar="N", help="Only this launch: its 0-based index in the file."
)
@click.option(
    "--baseline", metavar="FILE", help="Show this profile's values beside FILE's, largest changes first."
)
@click.option(
    "--baseline-launch",
    type=click.IntRange(0),
    metavar="N",
    help="The baseline's launch; in FILE, without --baseline.",
)
@click.option("--all", "show_all", is_flag=True, help="Show every kernel and every matching metric.")
@add_output_options()
def command(
    file: str,
    patterns: tuple[str, ...],
    kernel: str | None,
    launch: int | None,
    baseline: str | None,
    baseline_launch: int | None,
    show_all: bool,
    output: Output,
) -> None:
    """Print the metrics whose ncu name matches a REGEX, or with none the main counters.

    FILE is a report or an export; - is standard input. Needs neither a GPU nor ncu.
    """
    result = query_metrics(
        file,
        *patterns,
        kernel=kernel,
        launch=launch,
        baseline=baseline,
        baseline_launch=baseline_launch,
        counters_only=output.format == "markdown",
        meanwhile=lambda: import_module(_RENDERER),
    )
    output.check_writable(result.input_files)
    output.emit(import_module(_RENDERER), result, show_all)
