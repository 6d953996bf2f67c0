#!/usr/bin/env python3
"""Compile the default configuration of every tuned variant for each architecture, and list those that spill.

It needs no GPU. Each kernel is compiled at its default shape and at a ragged one, whose long extents are
smaller by --reduction. Exit status 1 means that a kernel spilled or did not compile.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Sequence

import click

from cutlt_kernels import KernelError
from cutlt_kernels.spec import Case, Kernel
from cutlt_ncu.bundle.requests import find_kernels, format_config
from cutlt_ncu.errors import CutltError
from cutlt_ncu.hardware.architectures import get_architecture
from cutlt_ncu.static.compiler import compile_kernel

ARCHITECTURES = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120")


def get_ragged_shape(kernel: Kernel, reduction: int) -> list[int]:
    """Subtract `reduction` from each long extent of the default shape."""
    fixed_dims = "BK" if kernel.name == "spmm_blocked_ell" else ""
    extents = zip(kernel.dims, kernel.shape, strict=True)
    return [
        extent - reduction if extent > 16 and dim not in fixed_dims else extent for dim, extent in extents
    ]


def iter_cases(kernel: Kernel, arch: str, all_dtypes: bool, reduction: int = 3) -> Iterator[Case]:
    variants = [name for name, variant in kernel.variants.items() if not variant.cause]
    shapes = kernel.shape, get_ragged_shape(kernel, reduction)
    dtypes = kernel.dtypes if all_dtypes else kernel.dtypes[:1]
    for variant, shape, dtype in itertools.product(variants, shapes, dtypes):
        try:
            yield kernel.create_case(variant, shape, dtype, arch=arch)
        except KernelError:
            if not dtype.startswith("f8"):  # fp8 needs sm_89
                raise


def find_spills(case: Case) -> Iterator[str]:
    for launch in dict.fromkeys(case.plan_launches(get_architecture(case.arch).sm_count)):
        try:
            if spill_bytes := compile_kernel(launch.kernel, launch.arguments, case.arch).spill_bytes:
                yield f"{launch.name} spills {spill_bytes} bytes"
        except CutltError as error:
            yield str(error).partition("\n")[0]


@click.command(help=__doc__)
@click.argument("kernels", nargs=-1, metavar="[KERNEL]...")
@click.option("--arch", "architectures", multiple=True, default=ARCHITECTURES, help="Repeatable.")
@click.option("--all-dtypes", is_flag=True, help="Every dtype, not only each kernel's first.")
@click.option("--reduction", type=click.IntRange(1, 16), default=3, help="16 keeps the ragged shape aligned.")
def main(kernels: Sequence[str], architectures: Sequence[str], all_dtypes: bool, reduction: int) -> None:
    case_count = failure_count = 0
    for arch, kernel in itertools.product(architectures, find_kernels(kernels)):
        for case in iter_cases(kernel, arch, all_dtypes, reduction):
            case_count += 1
            if failures := list(find_spills(case)):
                failure_count += 1
                click.echo(f"{arch} {case} {format_config(case.config)}: {'; '.join(failures)}")
    click.echo(f"{failure_count} of {case_count} cases spill or fail.")
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
