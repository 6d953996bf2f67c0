"""Compile every variant of a Triton workload, and print its entry in Triton's cache. Needs no GPU.

PyTorch is replaced by shapes and dtypes, which is all that a workload's `compile` mode reads.

Usage: TRITON_CACHE_DIR=DIR .tools/triton/bin/python benchmarks/triton_variants.py WORKLOAD.py
"""

import importlib
import math
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any


class Tensor:
    def __init__(self, shape: tuple[int, ...], dtype: str = "float32", device: str = "meta") -> None:
        self.shape, self.dtype = shape, dtype

    def data_ptr(self) -> int:
        return 0

    def numel(self) -> int:
        return math.prod(self.shape)

    def float(self) -> "Tensor":
        return Tensor(self.shape)

    def normal_(self, *_: object) -> "Tensor":
        return self

    # Only the dtype of these results reaches a kernel.
    cos = sin = __getitem__ = __neg__ = __mul__ = __truediv__ = __rpow__ = normal_


def pad_tensor(tensor: Tensor, padding: tuple[int, int], value: float) -> Tensor:
    return Tensor((*tensor.shape[:-1], tensor.shape[-1] + sum(padding)), tensor.dtype)


def main() -> None:
    triton = importlib.import_module("triton")
    warmup = triton.JITFunction.warmup

    def print_entry(*args: Any, **kwargs: Any) -> Any:
        compiled = warmup(*args, **kwargs)
        print("entry", Path(next(iter(compiled.metadata_group.values()))).parent)
        return compiled

    triton.JITFunction.warmup = print_entry
    torch: Any = SimpleNamespace(
        **{name: name for name in ("float16", "bfloat16", "float32", "float64", "int32", "int64")},
        Tensor=Tensor,
        empty=Tensor,
        full=lambda shape, value, **options: Tensor(shape, **options),
        arange=lambda count, device: Tensor((count,)),
        randint=lambda *args, dtype="int64", device: Tensor(args[-1], dtype),
        manual_seed=lambda seed: None,
        nn=SimpleNamespace(functional=SimpleNamespace(pad=pad_tensor)),
    )
    sys.modules["torch"] = torch
    sys.argv = [sys.argv[1], "compile"]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
