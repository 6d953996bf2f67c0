from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.render"]

from typing import get_args

import click

from cutlt_ncu.api.analyze import analyze
from cutlt_ncu.cli.output import Output, add_output_options, all_option, kernel_option
from cutlt_ncu.model import Language
from cutlt_ncu.render import analysis as renderer
from cutlt_ncu.render import timeline as timeline_renderer


@click.command("analyze")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@kernel_option
@click.option(
    "--launch", type=click.IntRange(0), metavar="N", help="Only this launch: its 0-based index in the file."
)
@click.option(
    "--language", type=click.Choice(get_args(Language)), help="Advise in this language, not the detected one."
)
@click.option("--flops", metavar="COUNT", help="The operations that the problem needs, such as '2*4096**3'.")
@click.option(
    "--bytes", "byte_count", metavar="COUNT", help="The size of its inputs and outputs, such as 1.3e9."
)
@all_option
@add_output_options("html")
def command(
    files: tuple[str, ...],
    kernel: str | None,
    launch: int | None,
    language: Language | None,
    flops: str | None,
    byte_count: str | None,
    show_all: bool,
    output: Output,
) -> None:
    """Diagnose saved ncu reports, exports, pasted output or timelines.

    FILE is a report, a CSV or text export, a log or a directory of them; - is standard input.
    A timeline is an Nsight Systems report, its SQLite or `nsys stats` export, or a PyTorch profiler trace.
    Needs neither a GPU nor ncu.
    """
    # The lambda defers the renderer's import until the report is being parsed.
    analysis = analyze(
        *files,
        kernel=kernel,
        launch=launch,
        language=language,
        flops=flops,
        bytes=byte_count,
        meanwhile=lambda: renderer.preload_templates(),
    )
    output.check_writable(analysis.input_files)
    output.emit(timeline_renderer if analysis.timeline else renderer, analysis, show_all)
