"""Read the per-instruction counters of an `ncu_report` action."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache
from typing import Any

from cutlt_ncu.model import Location
from cutlt_ncu.model.launch import AccessType, InstructionRecord, MemoryAccess, MemorySpace
from cutlt_ncu.read.detail import Disassembly

# Values of the metrics memory_type and memory_access_type. An atomic has no memory_access_type.
_MEMORY_SPACES: dict[int, MemorySpace] = {4: "global", 8: "local", 16: "shared", 20: "global_to_shared"}
_ACCESS_TYPES: dict[int, AccessType] = {2: "load", 4: "store"}
_STALL_SAMPLES_PREFIX = "smsp__pcsamp_warps_issue_stalled_"
_TRAFFIC_METRICS = [
    name + suffix
    for name in ("memory_l2_theoretical_sectors_global", "memory_l1_wavefronts_shared")
    for suffix in ("", "_ideal")
]
_ADDRESS = re.compile(r"\b0x[0-9a-f]{6,}\b")
_LABEL = re.compile(r"`\([^)]*\)(?= 0x)")
_MAX_PADDING_BYTES = 512
_BRANCH_OPCODE = re.compile(r"\b(?:BRA|BRX|JMP|CALL|CAL|BSSY|SSY|PBK|RET|WARPSYNC|LEPC)\b")


def read_instructions(action: Any, disassembly: Disassembly, has_code: bool) -> tuple[InstructionRecord, ...]:
    """Return `Launch.instructions`. `has_code` is whether the report is known to hold the kernel's cubin."""
    executed = _read_counts(action, "inst_executed")
    samples = _read_counts(action, "smsp__pcsamp_sample_count")
    if not (known := executed or samples):
        return ()
    # `executed` omits the padding after the last instruction. Samples elsewhere are from another kernel.
    code_range = range(min(known), max(known) + _MAX_PADDING_BYTES)
    addresses = sorted({*known, *(address for address in samples if address in code_range)})
    thread_executed = _read_counts(action, "thread_inst_executed_true")
    stalls, accesses = _read_stalls(action), _read_memory_accesses(action)
    # Each lookup of an address without code may search every module of the report, so try a few first.
    probes = addresses[0], addresses[len(addresses) // 2], max(known)
    locations = _read_locations(action, addresses) if has_code or any(map(action.source_info, probes)) else {}
    disassemble = disassembly == "always" or (disassembly == "if_no_lines" and not locations)
    disassemble = disassemble and (has_code or any(map(action.sass_by_pc, probes)))
    return tuple(
        InstructionRecord(
            address - addresses[0],
            normalize_sass(action.sass_by_pc(address), addresses[0]) if disassemble else None,
            locations.get(address),
            executed.get(address, 0) if executed else None,
            thread_executed.get(address, 0) if thread_executed else None,
            samples.get(address, 0) if samples else None,
            stalls.get(address, {}),
            accesses.get(address),
        )
        for address in addresses
    )


def read_ptx_opcodes(action: Any) -> dict[int, str]:
    """Return, by offset, the opcode of the PTX that each executed instruction was compiled from."""
    executed = _read_counts(action, "inst_executed")
    start = min(executed, default=0)
    return {each - start: extract_opcode(action.ptx_by_pc(each)) for each, count in executed.items() if count}


def extract_opcode(instruction: str) -> str:
    return next((word for word in instruction.split() if word[0] not in "@{"), "")


def normalize_sass(text: str, start_address: int) -> str | None:
    """Return `text` with single spaces, and with branch targets as offsets from `start_address`."""

    def rebase_address(match: re.Match[str]) -> str:
        offset = int(match[0], 16) - start_address
        return hex(offset) if offset >= 0 else match[0]

    text = " ".join(_LABEL.sub("", text).split())
    return (_ADDRESS.sub(rebase_address, text) if _BRANCH_OPCODE.search(text) else text) or None


def _read_counts(action: Any, name: str) -> dict[int, int]:
    """Return a metric's values by instruction address."""
    metric = action.metric_by_name(name)
    if metric is None or not metric.has_correlation_ids():
        return {}
    addresses = metric.correlation_ids()
    return {addresses.as_uint64(i): metric.as_uint64(i) for i in range(metric.num_instances())}


def _read_stalls(action: Any) -> dict[int, dict[str, int]]:
    stalls: dict[int, dict[str, int]] = defaultdict(dict)
    for name in action.metric_names():
        if name.startswith(_STALL_SAMPLES_PREFIX) and not name.endswith("_not_issued"):
            reason = name.removeprefix(_STALL_SAMPLES_PREFIX)
            metric = action.metric_by_name(name)
            if metric.has_correlation_ids() and (not metric.has_value() or metric.as_uint64()):
                addresses = metric.correlation_ids()
                for index, count in enumerate(map(metric.as_uint64, range(metric.num_instances()))):
                    if count:
                        stalls[addresses.as_uint64(index)][reason] = count
    return stalls


def _read_memory_accesses(action: Any) -> dict[int, MemoryAccess]:
    operations = _read_counts(action, "memory_access_type")
    sizes = _read_counts(action, "memory_access_size_type")
    traffic = [_read_counts(action, name) for name in _TRAFFIC_METRICS]
    accesses = {}
    for address, code in _read_counts(action, "memory_type").items():
        if not code:  # never executed
            continue
        space = _MEMORY_SPACES.get(code, "other")
        access_type: AccessType | None = None
        if space == "global_to_shared":
            access_type = "load"
        elif operations:
            access_type = _ACCESS_TYPES.get(operations.get(address, 0), "atomic")
        size = sizes.get(address) or None
        counts = (each.get(address) for each in traffic)
        accesses[address] = MemoryAccess(space, access_type, 16 if size == 2 else size, *counts)
    return accesses


def _read_locations(action: Any, addresses: list[int]) -> dict[int, Location]:
    lines = {
        address: (info.file_name(), info.line())
        for address in addresses
        if (info := action.source_info(address)) and info.line()
    }
    sources = {name: text.split("\n") for name, text in action.source_files().items()} if lines else {}

    @cache
    def build_location(file: str, line: int) -> Location:
        text = sources.get(file, [])
        return Location(file, line, (text[line - 1].strip() or None) if line <= len(text) else None)

    return {address: build_location(*line) for address, line in lines.items()}
