"""Diagnose a `@triton.jit` kernel, and compile the options and block sizes that may fix its findings."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cutlt_ncu.errors import CutltError
from cutlt_ncu.hardware.architectures import REGISTERS_PER_SM, WARP_SIZE, get_architecture
from cutlt_ncu.model import Diagnosis, Finding, Message
from cutlt_ncu.static.arguments import ArrayDescriptor
from cutlt_ncu.static.inspection import InspectionOptions
from cutlt_ncu.static.resize_safety import is_resize_safe
from cutlt_ncu.static.resource_changes import describe_resource_changes
from cutlt_ncu.static.rules.small_grid import check_block_count, fills_wave
from cutlt_ncu.static.triton import rules
from cutlt_ncu.static.triton.adapter import TritonKernel
from cutlt_ncu.static.triton.diagnosis import diagnose_kernel
from cutlt_ncu.static.triton.ttir import parse_ttir

_Overrides = Mapping[str, int]
_MAX_WARP_COUNT = 32
_TARGET_THREAD_BYTES = 16


def inspect_triton_kernel(
    compile_in_worker: Callable[..., TritonKernel],
    args: Sequence[Any],
    arch: str,
    grid: Sequence[int] | None,
    options: InspectionOptions,
) -> Diagnosis:
    architecture = get_architecture(arch)
    capability = int(architecture.name.removeprefix("sm_"))

    def compile_kernel(overrides: _Overrides, timeout_seconds: float) -> TritonKernel:
        return compile_in_worker(args, capability, overrides, timeout_seconds=timeout_seconds)

    kernel = compile_kernel({}, options.timeout_seconds)
    diagnosis = diagnose_kernel(kernel)
    findings, notes = list(diagnosis.findings), diagnosis.notes
    if options.compile_fixes and findings:
        search = _FixSearch(compile_kernel, kernel, diagnosis, options)
        findings = [
            replace(finding, change=search.find_fix(finding) or finding.change) for finding in findings
        ]
        if time.monotonic() >= search.deadline:
            notes += (Message("inspect.fix_timeout", seconds=options.timeout_seconds),)
    diagnosis = replace(diagnosis, findings=tuple(findings), notes=notes)
    block_count, cta_count = math.prod(grid or [0]), kernel.metadata["num_ctas"]
    if grid and (finding := check_block_count(block_count, cta_count, architecture, options.sm_count)):
        return replace(diagnosis, findings=(finding, *findings))
    if fills_wave(block_count * cta_count, diagnosis.resources, architecture, options.sm_count):
        return replace(diagnosis, ruled_out=(*(diagnosis.ruled_out or ()), "small_grid"))
    return diagnosis


class _FixSearch:
    def __init__(
        self,
        compile_kernel: Callable[[_Overrides, float], TritonKernel],
        kernel: TritonKernel,
        diagnosis: Diagnosis,
        options: InspectionOptions,
    ) -> None:
        self._compile_kernel, self._kernel, self._diagnosis = compile_kernel, kernel, diagnosis
        self._report_progress, self._ops = options.report_progress, parse_ttir(kernel.ttir)
        self.deadline = time.monotonic() + options.timeout_seconds

    def find_fix(self, finding: Finding) -> Message | None:
        """Return the first candidate that fits an SM, and has neither the finding's cause nor a new one."""
        allowed_causes = {other.cause for other in self._diagnosis.findings} - {finding.cause}
        for overrides in self._iter_candidates(finding):
            self._report_progress(f"Compiling a fix for {finding.cause}")
            if not (kernel := self._try_compile(overrides)):
                continue
            after = diagnose_kernel(kernel)
            if after.resources.occupancy and {other.cause for other in after.findings} <= allowed_causes:
                size_count = len(overrides.keys() & kernel.constants.keys())
                return Message(
                    "triton.compiled_fix",
                    edit=Message("inspect.set_values", values=dict(overrides)),
                    load_bits=(self._diagnosis.resources.load_bits, after.resources.load_bits),
                    changes=describe_resource_changes(self._diagnosis.resources, after.resources),
                    caveat=Message("inspect.grid_caveat", count=size_count) if size_count else None,
                )
        return None

    def _try_compile(self, overrides: _Overrides) -> TritonKernel | None:
        remaining_seconds = self.deadline - time.monotonic()
        try:
            return self._compile_kernel(overrides, remaining_seconds) if remaining_seconds > 0 else None
        except CutltError:  # Triton rejected the candidate, crashed or timed out
            return None

    def _iter_candidates(self, finding: Finding) -> Iterator[_Overrides]:
        metadata = self._kernel.metadata
        warp_count = metadata["num_warps"]
        if finding.cause == "register_spill":
            for count in (2 * warp_count, 4 * warp_count):
                if count <= _MAX_WARP_COUNT:
                    register_limit = min(metadata["maxnreg"] or 0, REGISTERS_PER_SM // (WARP_SIZE * count))
                    is_lowered = register_limit != (metadata["maxnreg"] or 0)
                    yield {"num_warps": count} | ({"maxnreg": register_limit} if is_lowered else {})
            for name in sorted(self._sizes, key=lambda name: -self._kernel.constants[name]):
                if size := self._kernel.constants[name] // 2:
                    yield {name: size}
        elif finding.cause == "memory_latency":
            yield from ({"num_stages": 3}, {"num_stages": 2})
        elif finding.cause == "low_reuse":
            sizes = {name: 128 for name in self._sizes if self._can_grow(name, 128)}
            if sizes:
                yield from (sizes, sizes | {"num_warps": 2 * warp_count})
        elif finding.detail.code == "triton.small_block" and (load := rules.find_main_load(self._ops)):
            factor = _TARGET_THREAD_BYTES * WARP_SIZE * warp_count // rules.count_bytes(load)
            for name in self._sizes:
                if self._can_grow(name, size := self._kernel.constants[name] * factor):
                    yield {name: size}
            if warp_count > 1:
                yield {"num_warps": max(warp_count // factor, 1)}

    @cached_property
    def _sizes(self) -> list[str]:
        """The `tl.constexpr` arguments that set a block's shape, and that the result does not depend on."""
        names = []
        extents = [extent for op in self._ops if op.name == "iota" for extent in op.shape]
        for name, value in self._kernel.constants.items():
            if value in extents and (doubled := self._try_compile({name: 2 * value})):
                ops = parse_ttir(doubled.ttir)
                is_resized = [op.shape for op in ops if op.is_access] != [
                    op.shape for op in self._ops if op.is_access
                ]
                if is_resized and is_resize_safe(self._ops, ops, 2 * value):
                    names.append(name)
        return names

    def _can_grow(self, name: str, size: int) -> bool:
        """An access without a mask relies on the size dividing the arrays' extents."""
        current = self._kernel.constants[name]
        is_masked = all(
            len(op.operands) > 1 + bool(op.stored_value) for op in self._ops if op.is_access and op.shape
        )
        arrays = [value for value in self._kernel.arguments.values() if isinstance(value, ArrayDescriptor)]
        extents = [extent for array in arrays for extent in array.shape if extent % current == 0]
        return size > current and (is_masked or all(extent % size == 0 for extent in extents))
