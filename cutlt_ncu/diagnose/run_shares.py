"""Each entry's share of a run's GPU time, from the timing run of `profile --top`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cutlt_ncu.model import Diagnosis, Message
from cutlt_ncu.model.run_record import RunRecord


def add_run_share(kernel: Diagnosis, record: RunRecord | None) -> Diagnosis:
    if record and (run_ns := sum(total.total_ns for total in record.kernels)) > 0:
        for share in record.shares:
            if share.launch == kernel.launch:
                return replace(kernel, run_share=share.total_ns / run_ns, run_launches=share.launch_count)
    return kernel


def estimate_run_speedup(kernels: Sequence[Diagnosis]) -> float | None:
    """Apply Amdahl's law to each entry's first finding. Return None unless the shares are of one run."""
    if len({kernel.file for kernel in kernels if kernel.run_share is not None}) != 1:
        return None
    saved = sum((k.run_share or 0) * (1 - 1 / (k.findings[0].speedup or 1)) for k in kernels if k.findings)
    return 1 / (1 - saved) if saved < 1 else None


def list_run_notes(records: Mapping[str, RunRecord], file_count: int) -> tuple[Message, ...]:
    return tuple(
        Message(
            "diagnose.ran_twice",
            file=file if file_count > 1 else None,
            timed_count=sum(total.launch_count for total in record.kernels),
            kernel_count=len(record.kernels),
            autotuning_count=record.autotuning_launch_count,
            profiled_count=record.launch_count or len(record.shares),
        )
        for file, record in records.items()
        if record.shares
    )
