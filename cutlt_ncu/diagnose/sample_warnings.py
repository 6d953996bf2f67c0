"""Warnings that the first two launches of each kernel do not represent the run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cutlt_ncu.diagnose.profile_warnings import is_initialization_kernel
from cutlt_ncu.model import Diagnosis, Message
from cutlt_ncu.model.run_record import RunRecord

MIN_AUTOTUNING_VARIANTS = 3
MIN_INITIALIZATION_SHARE = 0.5
# Two launches with one configuration do different work if their durations differ by both of these.
MIN_DURATION_RATIO, MIN_DURATION_DIFFERENCE_NS = 1.25, 2000


def list_sample_warnings(
    kernels: Sequence[Diagnosis], records: Mapping[str, RunRecord]
) -> tuple[Message, ...]:
    """Return at most one warning, for the entries whose run record says that they are a sample."""
    sampled = [kernel for kernel in kernels if (record := records.get(kernel.file or "")) and record.sampled]
    other = [kernel for kernel in sampled if not is_initialization_kernel(kernel)]
    if not other:
        return ()
    variants: dict[str, set[object]] = defaultdict(set)
    for kernel in other:
        # Triton's variants share a signature; cuTile's differ in the constants of their mangled names.
        key = kernel.name if kernel.language == "cutile" else kernel.signature
        variants[key or kernel.name].add((kernel.signature, kernel.resources.registers))
    name = max(variants, key=lambda key: len(variants[key]))
    if len(variants[name]) >= MIN_AUTOTUNING_VARIANTS:
        return (Message("profile.autotuning_sample", name=name, variant_count=len(variants[name])),)
    total_ns, other_ns = (sum(kernel.total_ns or 0 for kernel in group) for group in (sampled, other))
    if total_ns and (share := 1 - other_ns / total_ns) >= MIN_INITIALIZATION_SHARE:
        return (Message("profile.startup_sample", share=share),)
    shortest, longest = other[0].duration_range_ns or (0, 0)
    if shortest and longest >= max(MIN_DURATION_RATIO * shortest, shortest + MIN_DURATION_DIFFERENCE_NS):
        return (Message("profile.unsteady_sample", name=other[0].name, ratio=longest / shortest),)
    return ()
