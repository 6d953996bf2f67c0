"""The launch attributes that ncu stores as metrics."""

from __future__ import annotations

from cutlt_ncu.model import Dim3
from cutlt_ncu.read.signals import Lookup

UNNAMED_KERNEL = "unnamed_kernel"
GPU_NAME_KEY = "device__attribute_display_name"
_DEVICE_KEYS = ("launch__device_id", "device__attribute_device_index")
KEYS = (
    *_DEVICE_KEYS,
    *(f"launch__{kind}_dim_{axis}" for kind in ("grid", "block") for axis in "xyz"),
    *(f"device__attribute_compute_capability_{part}" for part in ("major", "minor")),
)


def get_dimensions(lookup: Lookup, kind: str) -> Dim3 | None:
    """`kind` is "grid" or "block". If only the size is known, it is returned as x, for grouping."""
    x, y, z = (lookup(f"launch__{kind}_dim_{axis}") for axis in "xyz")
    if x and y and z:
        return int(x), int(y), int(z)
    size = lookup(f"launch__{kind}_size") or lookup(f"{kind}_size")
    return (int(size), 1, 1) if size else None


def get_compute_capability(lookup: Lookup) -> tuple[int, int] | None:
    major, minor = (lookup(f"device__attribute_compute_capability_{part}") for part in ("major", "minor"))
    return None if not major or minor is None else (int(major), int(minor))


def get_device_id(lookup: Lookup) -> int | None:
    return next((int(value) for key in _DEVICE_KEYS if (value := lookup(key)) is not None), None)


def parse_execution_model(text: str) -> float | None:
    """Convert the execution model, the only signal that ncu stores as a string."""
    return {"tile": 1.0, "simt": 0.0}.get(text.partition(" ")[0].lower())
