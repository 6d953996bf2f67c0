"""The text of a compile-time diagnosis that differs from a measured one's."""

from __future__ import annotations

from cutlt_ncu.model import Diagnosis

_MAX_HEADING_CAUSES = 5
_CAUSE_LABELS = {
    "register_spill": "spills",
    "fp64": "FP64",
    "narrow_access": "narrow accesses",
    "special_functions": "slow math functions",
    "no_tensor_cores": "scalar matrix products",
    "uncoalesced_global": "uncoalesced accesses",
}


def format_ruled_out(kernel: Diagnosis) -> str:
    """Return the heading of a kernel without findings. Its notes list every cause."""
    causes = kernel.ruled_out or ()
    labels = [_CAUSE_LABELS.get(cause, f"`{cause}`") for cause in causes[:_MAX_HEADING_CAUSES]]
    remainder = f" and {len(causes) - len(labels)} more" * (len(causes) > len(labels))
    return f"ruled out {', '.join(labels)}{remainder}" if labels else "no findings in the compiled code"
