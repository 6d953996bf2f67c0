"""One compilation of a kernel, with everything that the rules read from it."""

from __future__ import annotations

from dataclasses import dataclass

from cutlt_ncu.hardware.architectures import Architecture, get_architecture
from cutlt_ncu.static.accesses import ArrayAccess, find_accesses
from cutlt_ncu.static.binary import Binary
from cutlt_ncu.static.compiler import assemble_kernel
from cutlt_ncu.static.request import CompileRequest, Frontend, LoweredKernel
from cutlt_ncu.static.tile_ir import TileOp, disassemble_bytecode


@dataclass(frozen=True)
class FrontendResult:
    request: CompileRequest
    kernel: LoweredKernel
    ops: tuple[TileOp, ...]
    accesses: tuple[ArrayAccess, ...]

    @property
    def architecture(self) -> Architecture:
        return get_architecture(self.request.arch)

    @property
    def traffic_bytes(self) -> int:
        """Bytes per block, weighted like `TileOp.weight`."""
        return max(sum(access.traffic_bytes for access in self.accesses), 1)

    @property
    def main_store(self) -> ArrayAccess | None:
        stores = (access for access in self.accesses if access.is_store)
        return max(stores, key=lambda access: access.tile_bytes, default=None)

    @property
    def mma_ops(self) -> list[TileOp]:
        return [op for op in self.ops if op.name.startswith("mma")]


@dataclass(frozen=True)
class KernelBuild(FrontendResult):
    binary: Binary


def run_frontend(frontend: Frontend, request: CompileRequest) -> FrontendResult:
    """Lower the kernel without running tileiras, which takes most of the compile time."""
    kernel = frontend(request)
    ops = disassemble_bytecode(kernel)
    return FrontendResult(kernel.request, kernel, ops, find_accesses(ops, kernel.pointer_slots))


def build_kernel(frontend: Frontend, request: CompileRequest, timeout_seconds: float) -> KernelBuild:
    result = run_frontend(frontend, request)
    binary = assemble_kernel(result.kernel, request.arch, timeout_seconds)
    return KernelBuild(result.request, result.kernel, result.ops, result.accesses, binary)
