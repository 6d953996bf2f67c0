"""Diagnose the kernels of a cubin."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import WARP_SIZE, Architecture, find_architecture
from cutlt_ncu.hardware.opcodes import GLOBAL_LOADS, OPCODE_CLASSES, TMA_TENSOR_COPIES
from cutlt_ncu.model import Diagnosis, Evidence, Finding, Message, Resources
from cutlt_ncu.model.kernel_name import extract_function_name
from cutlt_ncu.sass.cubin import KernelSymbol, list_kernel_symbols, read_compute_capability
from cutlt_ncu.sass.parser import Instruction, parse_listing
from cutlt_ncu.static.cuda import arithmetic_rules, memory_rules
from cutlt_ncu.static.cuda.code import KernelCode, RankedFinding
from cutlt_ncu.static.cuda.memory_rules import PaddingFinder
from cutlt_ncu.static.locations import create_location, format_finding_path
from cutlt_ncu.static.source import SourcePosition, shorten_path
from cutlt_ncu.toolchain import cuda_tools

_RESERVED_SHARED_BYTES = 1024
_DEFAULT_THREAD_COUNT = 256
_RULES = {
    "register_spill": memory_rules.check_local_memory,
    "fp64": arithmetic_rules.check_fp64,
    "narrow_access": memory_rules.check_access_width,
    "special_functions": arithmetic_rules.check_special_functions,
    "no_tensor_cores": arithmetic_rules.check_matrix_product,
    "uncoalesced_global": memory_rules.check_coalescing,
    "instruction_overhead": arithmetic_rules.check_integer_division,
    "atomics": memory_rules.check_atomics,
    "barrier": memory_rules.check_barriers,
}


def diagnose_cubin(
    cubin: Path,
    block: Sequence[int] | None = None,
    *,
    symbols: Sequence[KernelSymbol] | None = None,
    dynamic_shared_bytes: int = 0,
    find_padding: PaddingFinder | None = None,
) -> list[Diagnosis]:
    """Diagnose `symbols`, by default every kernel. `block` is a thread count, or two or three extents."""
    data = cubin.read_bytes()
    selection = ["-fun", ",".join(str(symbol.index) for symbol in symbols)] if symbols else []
    symbols = symbols or list_kernel_symbols(data)
    major, minor = read_compute_capability(data)
    if major < 7 or (architecture := find_architecture((major, minor))) is None:
        raise InputError(f"Code for sm_{major}{minor} is not supported.\nCompile it with -arch=sm_90.")
    listings = parse_listing(cuda_tools.read_tool_output("nvdisasm", "-gi", "-c", "-ndf", *selection, cubin))
    return [
        _diagnose_kernel(
            symbol, listings[symbol.name], architecture, block, dynamic_shared_bytes, find_padding
        )
        for symbol in symbols
    ]


def _diagnose_kernel(
    symbol: KernelSymbol,
    instructions: Sequence[Instruction],
    architecture: Architecture,
    block: Sequence[int] | None,
    dynamic_shared_bytes: int,
    find_padding: PaddingFinder | None,
) -> Diagnosis:
    notes = []
    if block and symbol.max_threads and prod(block) > symbol.max_threads:
        notes.append(Message("cuda.block_exceeds_bounds", threads=prod(block), bound=symbol.max_threads))
        block = None
    thread_count = prod(block) if block else symbol.max_threads
    extents = (*(block or ()), 1, 1)[:3]
    if not block or len(block) == 1:
        count = thread_count or _DEFAULT_THREAD_COUNT
        is_2d = any(item.operands[-1:] == ("SR_TID.Y",) for item in instructions)
        extents = (WARP_SIZE, max(count // WARP_SIZE, 1), 1) if is_2d else (count, 1, 1)
        notes += [Message("cuda.assumed_block_width")] * is_2d
    code = KernelCode(instructions, architecture, extents)
    resources = _describe_resources(code, symbol, thread_count, dynamic_shared_bytes)
    results = {cause: check(code) for cause, check in _RULES.items()}
    results["bank_conflicts"] = memory_rules.check_bank_conflicts(code, find_padding)
    if block:
        results["occupancy"] = _check_occupancy(code, resources)
    ranked = sorted(filter(None, results.values()), key=lambda result: -result.severity)

    # A cause is ruled out only if every address that its rule needs is known.
    unresolved = {
        "uncoalesced_global": [access for access in code.global_accesses if not access.offsets],
        "bank_conflicts": [
            access
            for access in code.shared_accesses
            if not access.offsets or (max(access.offsets) > 4096 and code.has_runtime_stride(access))
        ],
    }
    unchecked = {cause for cause, accesses in unresolved.items() if accesses}
    if unchecked:
        notes.append(Message("cuda.unresolved_addresses", count=sum(map(len, unresolved.values()))))
    # These rules cover one form of their cause each: integer division, and barriers between short steps.
    unchecked |= {"instruction_overhead", *["barrier"] * bool(code.select_indices("BAR"))}
    if code.select_indices("LD", "ST"):
        unchecked |= {"narrow_access", *unresolved}
        notes.append(Message("cuda.generic_addresses"))
    if not results["fp64"] and code.select_indices("DADD", "DMUL", "DFMA", "DMMA"):
        unchecked.add("fp64")
        notes.append(Message("cuda.accepted_fp64"))
    # With -G or -rdc, a device function is a separate section of the cubin.
    calls = [instructions[index] for index in code.select_indices("CALL")]
    if any(call.target is None and (call.callee or "").startswith("_Z") for call in calls):
        unchecked.update(results)
        notes.append(Message("cuda.separate_functions"))
    if not thread_count:
        notes.append(Message("cuda.no_block"))
    definition = code.find_location(0)
    if not definition:
        notes.append(Message("cuda.no_line_information"))
    causes = [cause for cause, result in results.items() if not result and cause not in unchecked]
    signature = cuda_tools.demangle_name(symbol.name)
    return Diagnosis(
        name=extract_function_name(signature),
        signature=signature,
        language="cuda",
        file=shorten_path(definition.file) if definition else None,
        measured=False,
        resources=resources,
        findings=tuple(_add_source_text(result.finding) for result in ranked),
        gpu=architecture.name,
        compute_capability=architecture.compute_capability,
        ruled_out=tuple(causes),
        notes=tuple(notes),
    )


def _describe_resources(
    code: KernelCode, symbol: KernelSymbol, thread_count: int | None, dynamic_shared_bytes: int
) -> Resources:
    reserved_bytes = _RESERVED_SHARED_BYTES * (code.architecture.compute_capability >= (9, 0))
    shared_bytes = max(symbol.shared_bytes - reserved_bytes, 0) + dynamic_shared_bytes
    occupancy, limit = None, None
    if thread_count:
        occupancy, limit = code.architecture.compute_occupancy(
            thread_count, symbol.registers, shared_bytes + reserved_bytes
        )
    traffic: Counter[int] = Counter()
    for access in code.global_accesses:
        if access.opcode in GLOBAL_LOADS:
            traffic[8 * access.width] += round(8 * access.weight * access.width)
    return Resources(
        registers=symbol.registers,
        shared_bytes=shared_bytes,
        spill_bytes=symbol.stack_bytes if code.select_indices("LDL") else 0,
        threads=thread_count,
        tensor_cores=bool(code.select_indices(*OPCODE_CLASSES["tensor"])),
        tma=bool(code.select_indices(*TMA_TENSOR_COPIES)),
        load_bits=max(traffic, key=traffic.__getitem__, default=None),
        occupancy=occupancy,
        occupancy_limit=limit,
    )


def _check_occupancy(code: KernelCode, resources: Resources) -> RankedFinding | None:
    """Register-tiled and tensor-core kernels hide latency with few warps, by design."""
    occupancy, limit = resources.occupancy or 0, resources.occupancy_limit
    is_tiled = (
        resources.tensor_cores or code.sum_weights(code.select_indices("FFMA")) > code.instruction_weight / 2
    )
    is_low = occupancy < 0.7 if limit == "blocks per SM" else occupancy <= 0.25 and not is_tiled
    if occupancy and not is_low:
        return None
    detail = Message("cuda.low_occupancy", occupancy=occupancy, limit=limit, threads=resources.threads)
    return code.create_finding(
        "occupancy", (1 - occupancy) / 2, (), detail, Evidence("theoretical_occupancy", 100 * occupancy, "%")
    )


def _add_source_text(finding: Finding) -> Finding:
    if not (location := finding.location):
        return finding
    location = create_location(SourcePosition(location.file, location.line))
    return format_finding_path(replace(finding, location=location))
