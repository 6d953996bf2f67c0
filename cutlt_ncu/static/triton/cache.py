"""Diagnose the kernels in a Triton cache directory, without Triton."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path

from cutlt_ncu.errors import CutltError, InputError
from cutlt_ncu.model import Analysis, Message
from cutlt_ncu.static.inspection import InspectionOptions
from cutlt_ncu.static.triton.adapter import TritonKernel
from cutlt_ncu.static.triton.diagnosis import diagnose_kernel
from cutlt_ncu.text import sanitize_text

_MAX_KERNELS = 64


def inspect_cache_directory(
    path: Path, kernel_pattern: re.Pattern[str] | None, options: InspectionOptions
) -> Analysis:
    """`path` is a cache, one of its entries, or a directory with caches, such as TorchInductor's."""
    cubins = sorted(cubin for cubin in path.rglob("*.cubin") if cubin.with_suffix(".json").is_file())
    if not cubins:
        raise InputError(
            f"{path} has no compiled Triton kernels.\nPass TRITON_CACHE_DIR, by default ~/.triton/cache."
        )
    names = sanitize_text(", ".join(sorted({cubin.stem for cubin in cubins})), 400)
    cubins = [cubin for cubin in cubins if not kernel_pattern or kernel_pattern.search(cubin.stem)]
    if not cubins:
        raise InputError(f"No kernel in {path} matches --kernel.\nIts kernels: {names}")
    if len(cubins) > _MAX_KERNELS:
        raise InputError(
            f"{path} has {len(cubins)} compiled kernels; the limit is {_MAX_KERNELS}.\n"
            f"Select some with --kernel REGEX, or pass one entry's directory. Its kernels: {names}"
        )
    kernels, failures = [], []
    for cubin in cubins:
        options.report_progress(f"Reading {sanitize_text(cubin.stem)}")
        try:
            diagnosis = diagnose_kernel(_read_entry(cubin))
        except (CutltError, OSError, ValueError, KeyError, TypeError) as error:
            failures.append((str(cubin), f"{type(error).__name__}: {error}"))
        else:
            notes = (*diagnosis.notes, Message("triton.cache_entry", entry=cubin.parent.name))
            kernels.append(replace(diagnosis, notes=notes))
    if not kernels:
        raise InputError(f"Cannot read {failures[0][0]}: {sanitize_text(failures[0][1], 300)}")
    kernels.sort(key=lambda kernel: not kernel.findings)
    warnings = tuple(
        Message("triton.unreadable_entry", file=file, reason=reason) for file, reason in failures
    )
    return Analysis(tuple(kernels), warnings=warnings)


def _read_entry(cubin: Path) -> TritonKernel:
    stored = json.loads(cubin.with_suffix(".json").read_bytes())
    metadata = {key: int(stored[key]) for key in ("shared", "num_warps", "num_stages")}
    ttir = cubin.with_suffix(".ttir")  # TRITON_STORE_BINARY_ONLY omits it
    return TritonKernel(
        cubin.stem, cubin.read_bytes(), ttir.read_text(errors="replace") if ttir.is_file() else "", metadata
    )
