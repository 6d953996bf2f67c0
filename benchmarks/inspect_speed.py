"""Time `inspect` against a process that only compiles the same file, in CPU seconds.

The target is under a second beyond the compiler, before any fix is compiled.

Usage: python benchmarks/inspect_speed.py [--repeats N] [--triton-python PATH]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from speed import Command, measure_command

from cutlt_ncu.toolchain.cuda_tools import find_nvcc

CUDA_SOURCE = Path(__file__).parents[1] / "tests/static/cuda/kernels.cu"
CUTILE_SOURCE = """
import cuda.tile as ct

@ct.kernel
def matmul(a, b, c, tile: ct.Constant[int]):
    i, j = ct.bid(0), ct.bid(1)
    acc = ct.zeros((tile, tile), ct.float32)
    for k in range(ct.cdiv(a.shape[1], 64)):
        acc = ct.mma(ct.load(a, (i, k), (tile, 64)), ct.load(b, (k, j), (64, tile)), acc)
    ct.store(c, (i, j), acc.astype(c.dtype))

if __name__ == "__main__":
    import io
    from cutlt_ncu.static.arguments import parse_argument
    from cutlt_ncu.static.signature import build_signature, list_parameters
    from cutlt_ncu.toolchain.cutile import get_kernel_function

    arguments = [parse_argument(text) for text in ["f16[4096,4096]"] * 3 + ["128"]]
    signature = build_signature(list_parameters(get_kernel_function(matmul)), arguments)
    ct.compilation.export_kernel(matmul, [signature], io.BytesIO(), gpu_code="sm_90", output_format="cubin")
"""
TRITON_SOURCE = """
import triton
import triton.language as tl

@triton.jit
def matmul(a, b, c, tile: tl.constexpr):
    i, j = tl.program_id(0) * tile + tl.arange(0, tile), tl.program_id(1) * tile + tl.arange(0, tile)
    acc = tl.zeros((tile, tile), tl.float32)
    for start in range(0, 4096, 64):
        k = start + tl.arange(0, 64)
        acc = tl.dot(tl.load(a + i[:, None] * 4096 + k), tl.load(b + k[:, None] * 4096 + j), acc)
    tl.store(c + i[:, None] * 4096 + j, acc)

if __name__ == "__main__":
    from triton.backends.compiler import GPUTarget

    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp16", "tile": "constexpr"}
    alignments = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    source = triton.compiler.ASTSource(matmul, signature, {"tile": 128}, alignments)
    triton.compile(source, target=GPUTarget("cuda", 90, 32))
"""
INSPECT = (sys.executable, "-m", "cutlt_ncu", "inspect")
MATMUL_OPTIONS = ("--no-fixes", *["--arg=f16[4096,4096]"] * 3, "--arg=128")


def print_row(title: str, compile_command: Command, inspect_command: Command, repeats: int) -> None:
    commands = compile_command, inspect_command
    _warm_up, *rounds = ([measure_command(command)[1] for command in commands] for _ in range(repeats + 1))
    compile_seconds, inspect_seconds = map(median, zip(*rounds, strict=True))
    cells = (compile_seconds, inspect_seconds, inspect_seconds - compile_seconds)
    print(f"| {title} | {' | '.join(f'{seconds:.2f} s' for seconds in cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--triton-python", help="an interpreter that has Triton")
    options = parser.parse_args()
    print("| File | Compiler alone | `inspect` | Difference |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(CUDA_TILE_CACHE_DIR="off", TRITON_ALWAYS_COMPILE="1", TRITON_CACHE_DIR=directory)
        nvcc = [find_nvcc() or "nvcc", "-cubin", "-lineinfo", "-arch=sm_90a", "-o", f"{directory}/cubin"]
        title = f"CUDA C++, {CUDA_SOURCE.read_text().count('__global__')} kernels"
        print_row(title, [*nvcc, CUDA_SOURCE], [*INSPECT, CUDA_SOURCE], options.repeats)
        for language, source, python in (
            ("Triton", TRITON_SOURCE, options.triton_python),
            ("cuTile", CUTILE_SOURCE, sys.executable),
        ):
            if python:
                (path := Path(directory, "kernel.py")).write_text(source)
                command: Command = [*INSPECT, f"{path}:matmul", f"--python={python}", *MATMUL_OPTIONS]
                print_row(f"{language}, a matrix product", [python, path], command, options.repeats)


if __name__ == "__main__":
    main()
