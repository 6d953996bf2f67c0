"""Compile a cuTile kernel for any architecture, without a GPU, as a launch would."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.static.frontend"]

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cutlt_ncu.errors import CutltError, HostError, InputError
from cutlt_ncu.hardware.architectures import DEFAULT_ARCHITECTURE, get_architecture
from cutlt_ncu.process.runner import ProcessResult
from cutlt_ncu.process.tree import describe_exit_status
from cutlt_ncu.static.arguments import describe_argument
from cutlt_ncu.static.binary import Binary, read_cubin
from cutlt_ncu.static.frontend import lower_kernel
from cutlt_ncu.static.request import CompileRequest, Frontend, LoweredKernel
from cutlt_ncu.static.source import SourcePosition
from cutlt_ncu.toolchain import cuda_tools

DEFAULT_TIMEOUT_SECONDS = 60.0


def compile_kernel(
    kernel: Any,
    args: Sequence[Any],
    arch: str = DEFAULT_ARCHITECTURE,
    *,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> Binary:
    """Compile a `@ct.kernel` for the `args` of `ct.launch`, within `timeout` seconds.

    Raises InputError if cuTile rejects the kernel, and HostError if tileiras is missing or fails.
    """
    request = CompileRequest(describe_argument(tuple(args)), get_architecture(arch).name)
    return assemble_kernel(create_frontend(kernel)(request), request.arch, timeout)


def create_frontend(kernel: Any) -> Frontend:
    """Return the front end of a `kernel` that is imported in this process."""
    return lambda request: lower_kernel(kernel, request, cuda_tools.list_bytecode_versions())


def assemble_kernel(kernel: LoweredKernel, arch: str, timeout_seconds: float) -> Binary:
    """Run tileiras on `kernel.bytecode`, and read the cubin."""
    opt_level = 3 if (hint := kernel.hints.get("opt_level")) is None else hint
    with tempfile.TemporaryDirectory(prefix="cutlt-ncu-") as directory:
        bytecode, cubin = Path(directory, "kernel.bytecode"), Path(directory, "kernel.cubin")
        bytecode.write_bytes(kernel.bytecode)
        flags = ["-o", str(cubin), "--gpu-name", arch, f"-O{opt_level}", "--lineinfo"]
        result = cuda_tools.run_tool(
            "tileiras", bytecode, *flags, temporary_directory=Path(directory), timeout_seconds=timeout_seconds
        )
        if result.timed_out:
            raise HostError(
                f"The compiler timed out after {timeout_seconds:g} s on {kernel.name}."
                f"{kernel.definition.format_error_line()}\n"
                "Tiles that exceed the register file compile slowly. Use smaller tiles, or raise --timeout."
            )
        if result.exit_status:
            raise _build_compiler_error(result, kernel, arch)
        return read_cubin(cubin, get_architecture(arch))


def _build_compiler_error(result: ProcessResult, kernel: LoweredKernel, arch: str) -> CutltError:
    if diagnostic := re.search(r'"([^"\n]+)":(\d+):\d+\]?\)+: error: (.*)', result.stderr):
        error_line = SourcePosition(diagnostic[1], int(diagnostic[2])).format_error_line()
        return InputError(
            f"The compiler rejected {kernel.name} for {arch}: {diagnostic[3][:300]}{error_line}"
        )
    first_line = result.stderr.strip().partition("\n")[0][:200]
    cause = f"The compiler crashed on {kernel.name} for {arch} ({describe_exit_status(result.exit_status)})."
    return HostError(
        f"{cause} {first_line}".rstrip()
        + f"{kernel.definition.format_error_line()}\nRemove the kernel's hints, or change its tile shapes."
    )
