"""Parse layouts and swizzles in CuTe's notation, and enumerate a layout's offsets."""

import ast
import re
from contextlib import suppress
from typing import Any

from tensor_layouts import Layout, Swizzle, as_tuple, congruent, flatten

from cutlt_ncu.errors import InputError


def parse_layout(text: str) -> Layout:
    """Parse `SHAPE:STRIDE`, with or without the underscores that mark CuTe's static integers."""
    normalized = re.sub(r"[_\s]", "", text)
    if re.fullmatch(r"[\d(),]+:[\d(),]+", normalized) and "()" not in normalized:
        with suppress(SyntaxError, ValueError):
            shape, stride = map(ast.literal_eval, normalized.split(":"))
            if congruent(shape, stride) and 0 not in _flatten_tuple(shape):
                return Layout(shape, stride)
    raise InputError(
        f"{text!r} is not a CuTe layout.\nWrite SHAPE:STRIDE with matching parentheses, "
        "positive extents and no negative strides, such as (128,64):(64,1)."
    )


def parse_swizzle(text: str) -> Swizzle:
    """Parse `B,M,S`, `Swizzle<B,M,S>` or `Sw<B,M,S>`."""
    match = re.fullmatch(r"(?:Sw(?:izzle)?<)?(\d\d?),(\d\d?),(-?\d\d?)>?", text.replace(" ", ""))
    if not match:
        raise InputError(f"{text!r} is not a swizzle.\nWrite CuTe's parameters B,M,S, such as 3,3,3.")
    bits, base, shift = map(int, match.groups())
    if abs(shift) < bits:
        raise InputError(f"The bit masks of swizzle {text} overlap.\nCuTe requires |S| to be at least B.")
    return Swizzle(bits, base, shift)


def list_offsets(layout: Layout) -> list[int]:
    """Return `layout(index)` for every index. This is much faster than calling `layout` for each."""
    offsets = [0]
    for extent, stride in list_leaf_modes(layout):
        offsets = [index * stride + offset for index in range(extent) for offset in offsets]
    return offsets


def list_leaf_modes(layout: Layout) -> list[tuple[int, int]]:
    """Return (extent, stride) of each flattened mode whose extent exceeds 1."""
    pairs = zip(_flatten_tuple(layout.shape), _flatten_tuple(layout.stride), strict=True)
    return [(extent, stride) for extent, stride in pairs if extent > 1]


def _flatten_tuple(nested: Any) -> tuple[int, ...]:
    return tuple(flatten(as_tuple(nested)))
