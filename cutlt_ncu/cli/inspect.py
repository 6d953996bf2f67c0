"""`inspect`: diagnose a kernel from its compiled code."""

from __future__ import annotations

import sys
from typing import Any

import click

from cutlt_ncu.api.inspect import DEFAULT_TIMEOUT_SECONDS, inspect, parse_file_target
from cutlt_ncu.cli.output import Output, add_output_options
from cutlt_ncu.render import analysis as renderer


@click.command("inspect")
@click.argument("target", metavar="FILE.cu | BINARY | FILE.py:NAME | DIRECTORY | KERNEL")
@click.option("--kernel", metavar="REGEX", help="Only the kernels whose signature matches.")
@click.option("--block", metavar="X[xY[xZ]]", help="A CUDA launch's block size, for occupancy and addresses.")
@click.option("--dynamic-shared", type=int, metavar="BYTES", help="A CUDA launch's dynamic shared memory.")
@click.option(
    "--nvcc-arg", "nvcc_args", multiple=True, metavar="ARG", help="An nvcc option, such as -Iinclude."
)
@click.option(
    "--arg", "args", multiple=True, metavar="VALUE", help="One per parameter: in order, or NAME=VALUE."
)
@click.option("--grid", metavar="X[xY[xZ]]", help="The launch's grid, to check that it fills the GPU.")
@click.option("--python", metavar="PATH", help="The interpreter that has the file's imports.")
@click.option("--variant", help="A bundled kernel's variant.  [default: tuned]")
@click.option("--shape", help="A bundled kernel's extents, joined by x.")
@click.option("--dtype", help="A bundled kernel's dtype.")
@click.option("--arch", help="The architecture to compile for, or to select in a binary.  [default: sm_90]")
@click.option("--sms", type=int, help="The GPU's SM count.  [default: by architecture]")
@click.option("--fixes/--no-fixes", default=True, show_default=True, help="Compile candidate fixes.")
@click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT_SECONDS,
    show_default=True,
    envvar="CUDA_TILE_COMPILER_TIMEOUT_SEC",
    metavar="SECONDS",
    help="For compiling the kernel, and again for all of its fixes.",
)
@click.option("--all", "show_all", is_flag=True, help="Show every kernel and finding.")
@add_output_options()
def command(target: str, output: Output, show_all: bool, **options: Any) -> None:
    """Diagnose kernels at compile time. It needs no GPU, and measures nothing.

    FILE.cu is compiled with nvcc. BINARY is a cubin, or a program or library with device code.
    FILE.py:NAME is a `@ct.kernel` or a `@triton.jit` kernel: the file is imported, and so runs, so inspect
    only files that you trust. DIRECTORY is a Triton cache. KERNEL is bundled (see `cutlt-ncu kernels`).

    \b
      cutlt-ncu inspect transpose.cu --block 32x8
      cutlt-ncu inspect libmodel.so --kernel layernorm
      cutlt-ncu inspect matmul --variant naive
      cutlt-ncu inspect my_kernels.py:scale --arg 'f16[4096,4096]' --arg 0.5 --arg 128

    \b
    --arg takes:
      f16[4096,4096]                  a contiguous array: f64 f32 f16 bf16 i32 i8 u8 and more
      f16[4096,4096].T                the same, transposed
      f16[64,1001].strides(1008,1)    a view, with strides in elements
      [f16[64,64], f16[32,64]]        a list of arrays
      128   0.5   true   (64,64)      scalars and constants
    """
    file_target = parse_file_target(target)
    output.check_writable([file_target[0] if file_target else target])
    output.emit(renderer, inspect(target, progress=_report_progress, **options), show_all)


def _report_progress(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"{text}…", err=True)
