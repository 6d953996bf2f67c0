"""Tiles that exceed the register file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cutlt_ncu.model import Evidence, Finding, Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate, set_hint
from cutlt_ncu.static.rules.violation import RuleViolation
from cutlt_ncu.static.tile_sizes import TileSizeProbe

_MIN_SPILL_BYTES = 96  # a smaller spill holds addresses and counters, not a tile
_SEVERE_SPILL_BYTES = 256
_MAX_HALVINGS = 6


def check_build(build: KernelBuild) -> RuleViolation | None:
    binary = build.binary
    if binary.spill_bytes < _MIN_SPILL_BYTES:
        return None
    tiled_ops = [*build.mma_ops, *(access.op for access in build.accesses)]
    largest = max(tiled_ops, key=lambda op: op.element_count, default=None)
    detail = Message(
        "inspect_rules.register_spill",
        spill_bytes=binary.spill_bytes,
        load_count=binary.opcodes["LDL"],
        store_count=binary.opcodes["STL"],
        shape=largest.shape if largest else None,
    )
    finding = Finding(
        "register_spill",
        detail,
        (Evidence("spill_bytes", binary.spill_bytes, "byte"), Evidence("registers", binary.registers)),
        location=largest.location if largest else None,
        change=Message("inspect_rules.register_spill_fix"),
    )
    return RuleViolation(
        finding,
        70 if binary.spill_bytes >= _SEVERE_SPILL_BYTES else 35,
        lambda probe: _iter_candidates(build, probe),
        lambda after: Message(
            "inspect_rules.spill_effect", before=binary.spill_bytes, after=after.binary.spill_bytes
        ),
    )


def _iter_candidates(build: KernelBuild, probe: TileSizeProbe) -> Iterator[FixCandidate]:
    warp_count, occupancy = build.kernel.hints["num_worker_warps"] or 4, build.kernel.hints["occupancy"] or 1
    eight_warps = set_hint(build.request, "num_worker_warps", 8)
    if warp_count < 8:
        yield eight_warps
    for lower_occupancy in sorted({occupancy // 2, 1} - {0, occupancy}, reverse=True):
        yield set_hint(build.request, "occupancy", lower_occupancy)

    # Halve the largest tile size repeatedly. Skip the steps that cannot free enough registers.
    sizes = {size.name: size.value for size in probe.sizes}
    halved_sizes: dict[str, int] = {}
    spill_ratio = build.binary.spill_bytes / (4 * build.binary.registers)
    for halving_count in range(1, _MAX_HALVINGS + 1):
        name = max(sizes, key=sizes.__getitem__, default="")
        if sizes.get(name, 1) == 1:
            break
        sizes[name] = halved_sizes[name] = sizes[name] // 2
        resize = probe.set_sizes(halved_sizes)
        if 2 ** (halving_count + 1) >= spill_ratio:
            yield resize
        if warp_count < 8 and 2 ** (halving_count + 2) >= spill_ratio:
            edit = Message("inspect.set_values", values={**halved_sizes, "num_worker_warps": 8})
            yield FixCandidate(edit, replace(resize.request, hints=eight_warps.request.hints), resize.caveats)
    if warp_count < 16:
        yield set_hint(build.request, "num_worker_warps", 16)
