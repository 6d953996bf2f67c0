"""The differences in resources between a kernel and its compiled fix."""

from __future__ import annotations

from cutlt_ncu.model import Message, Resources

_FIELDS = ("threads", "registers", "shared_bytes", "spill_bytes", "occupancy", "tma", "tensor_cores")
_FIELD_BY_CAUSE = {
    "register_spill": "spill_bytes",
    "occupancy": "occupancy",
    "no_tensor_cores": "tensor_cores",
}


def describe_resource_changes(
    before: Resources, after: Resources, cause: str | None = None
) -> Message | None:
    """Excludes the field that the effect of a fix for `cause` already states."""
    changes = [
        (name, getattr(before, name), getattr(after, name))
        for name in _FIELDS
        if getattr(before, name) != getattr(after, name) and name != _FIELD_BY_CAUSE.get(cause or "")
    ]
    return Message("inspect.resource_changes", changes=changes) if changes else None
