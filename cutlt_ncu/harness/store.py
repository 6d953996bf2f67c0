"""Read and write tuned configurations. `cutlt_kernels` defines the files, because its calls read them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cutlt_kernels._store import StoreEntry
from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.errors import HostError
from cutlt_ncu.files import write_atomically
from cutlt_ncu.harness.gpu import GpuDevice
from cutlt_ncu.model.message import Message

if TYPE_CHECKING:
    from cutlt_kernels.spec import Case, Config


@dataclass(frozen=True)
class ResolvedConfig:
    case: Case
    tuned: bool = False  # whether `case` has a stored configuration instead of its default
    notes: tuple[Message, ...] = ()


def resolve_config(request: CaseRequest, gpu: GpuDevice) -> ResolvedConfig:
    """Return the case with the configuration stored for `gpu` and its compiler, or else with its default."""
    entry = _create_entry(request, gpu)
    try:
        stored_case = entry.load_case()
    except ValueError as error:
        note = Message("harness.stored_config_ignored", path=str(entry.path), error=str(error))
        return ResolvedConfig(entry.case, notes=(note,))
    return ResolvedConfig(stored_case or entry.case, tuned=stored_case is not None)


def save_config(request: CaseRequest, gpu: GpuDevice, config: Config, time_us: float) -> Path:
    entry = _create_entry(request, gpu)
    path = entry.path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, entry.format_file(config, time_us))
    except OSError as error:
        raise HostError(
            f"Cannot store the tuned configuration in {path.parent}: {error.strerror}.\n"
            "Set CUTLT_NCU_TUNED to a writable directory."
        ) from error
    return path


def _create_entry(request: CaseRequest, gpu: GpuDevice) -> StoreEntry:
    return StoreEntry(request.create_case(arch=gpu.arch), gpu.name, gpu.sm_count, gpu.compiler)
