"""Element types: their sizes, and their names in cuTile and CUDA C++. Workers import this on Python 3.10."""

from __future__ import annotations

from dataclasses import dataclass

from cutlt_ncu.errors import InputError


@dataclass(frozen=True)
class Dtype:
    name: str  # as written on the command line
    size_bytes: int
    cutile_name: str  # an attribute of `cuda.tile`
    cuda_name: str


DTYPES = {
    dtype.name: dtype
    for dtype in (
        Dtype("f64", 8, "float64", "double"),
        Dtype("f32", 4, "float32", "float"),
        Dtype("tf32", 4, "tfloat32", "float"),
        Dtype("f16", 2, "float16", "half"),
        Dtype("bf16", 2, "bfloat16", "__nv_bfloat16"),
        Dtype("f8e4m3", 1, "float8_e4m3fn", "__nv_fp8_e4m3"),
        Dtype("f8e5m2", 1, "float8_e5m2", "__nv_fp8_e5m2"),
        Dtype("f8e8m0", 1, "float8_e8m0fnu", "__nv_fp8_e8m0"),
        Dtype("i64", 8, "int64", "int64_t"),
        Dtype("i32", 4, "int32", "int"),
        Dtype("i16", 2, "int16", "int16_t"),
        Dtype("i8", 1, "int8", "int8_t"),
        Dtype("u64", 8, "uint64", "uint64_t"),
        Dtype("u32", 4, "uint32", "uint32_t"),
        Dtype("u16", 2, "uint16", "uint16_t"),
        Dtype("u8", 1, "uint8", "uint8_t"),
        Dtype("bool", 1, "bool_", "bool"),
    )
}


def get_dtype(name: str) -> Dtype:
    """Return the dtype whose short name ("f16") or cuTile name ("float16") is `name`."""
    for dtype in DTYPES.values():
        if name in (dtype.name, dtype.cutile_name):
            return dtype
    raise InputError(f"Unknown dtype {name[:40]!r}. Choose from {', '.join(DTYPES)}.")
