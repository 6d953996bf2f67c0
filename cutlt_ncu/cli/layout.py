"""`cutlt-ncu layout`: bank conflicts, sectors and ldmatrix copies, with no GPU."""

__lazy_modules__ = ["cutlt_ncu.api.layout", "cutlt_ncu.render"]

from typing import Any

import click

from cutlt_ncu.api.layout import analyze_banks, analyze_copy, analyze_sectors
from cutlt_ncu.cli.output import Output, add_output_options
from cutlt_ncu.hardware.architectures import WARP_SIZE
from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.render import layout_banks, layout_copy, layout_sectors

_dtype_option = click.option("--dtype", type=click.Choice(list(DTYPES)), default="f32", show_default=True)


@click.group("layout")
def command() -> None:
    """Compute bank conflicts, sectors and ldmatrix copies. Needs no GPU."""


@command.command("banks")
@click.option("--tile", required=True, help="ROWSxCOLUMNS, or a CuTe layout such as '(128,64):(64,1)'.")
@_dtype_option
@click.option(
    "--access",
    "accesses",
    multiple=True,
    required=True,
    help="row or column, with an optional width in bytes (row:16); ldmatrix.x1, .x2 or .x4; "
    "or a CuTe thread-value layout. Repeat it for each load and store pattern of the kernel.",
)
@click.option("--pad", "padding", type=click.IntRange(0, 4096), default=0, help="Elements added to each row.")
@click.option("--swizzle", metavar="B,M,S", help="A CuTe swizzle on the offset in elements.")
@add_output_options()
def run_banks(output: Output, **options: Any) -> None:
    """Count a shared tile's bank conflicts, and find the padding or swizzle that removes them.

    \b
    Example:
      cutlt-ncu layout banks --tile 32x32 --dtype f32 --access row --access column
    """
    output.emit(layout_banks, analyze_banks(**options))


@command.command("sectors")
@_dtype_option
@click.option("--stride", type=int, help="Elements between consecutive lanes.  [default: contiguous]")
@click.option("--offset", type=int, default=0, help="Lane 0's element index in the allocation.")
@click.option("--width", type=int, help="Bytes per lane, for a vector access.  [default: one element]")
@click.option(
    "--block-x", type=click.IntRange(1), default=WARP_SIZE, help="blockDim.x, if a warp spans rows."
)
@click.option("--pitch", type=int, help="Elements between consecutive rows of the block.")
@add_output_options()
def run_sectors(output: Output, **options: Any) -> None:
    """Count the 32-byte sectors of one warp's global load or store.

    \b
    Example:
      cutlt-ncu layout sectors --dtype f64 --stride 3
    """
    output.emit(layout_sectors, analyze_sectors(**options))


@command.command("copy")
@click.option("--mma", required=True, help="A CuTe MMA atom, such as SM80_16x8x16_F32F16F16F32_TN.")
@click.option("--copy", "atom", required=True, help="A CuTe ldmatrix atom, such as SM75_U32x4_LDSM_N.")
@click.option("--operand", type=click.Choice(["A", "B", "a", "b"]), metavar="A|B", required=True)
@click.option("--lane", "lanes", type=click.IntRange(0, WARP_SIZE - 1), multiple=True, help="Show this lane.")
@click.option("--tile", metavar="MxNxK", help="The warp's tile, if it spans several MMA instructions.")
@click.option("--major", type=click.Choice(["k", "mn"]), help="Check against the tile's contiguous axis.")
@add_output_options()
def run_copy(output: Output, **options: Any) -> None:
    """Derive and verify the ldmatrix copy that loads an MMA operand.

    \b
    Example:
      cutlt-ncu layout copy --mma SM80_16x8x16_F32F16F16F32_TN \\
        --copy SM75_U32x4_LDSM_N --operand A
    """
    output.emit(layout_copy, analyze_copy(**options))
