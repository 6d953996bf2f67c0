"""`cutlt-ncu kernels`."""

from __future__ import annotations

import click

from cutlt_ncu.api.kernels import list_kernels, read_kernel_source
from cutlt_ncu.cli.output import Output, add_output_options
from cutlt_ncu.render import kernel_list, kernel_source


@click.command("kernels")
@click.argument("name", required=False)
@add_output_options()
def command(name: str | None, output: Output) -> None:
    """List the bundled cuTile kernels, their shapes and dtypes, and the mistake in each naive variant.

    With NAME, print that kernel's path and source. Needs no GPU.
    """
    if name is None:
        output.emit(kernel_list, list_kernels())
    else:
        output.emit(kernel_source, read_kernel_source(name))
