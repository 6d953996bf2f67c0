"""Every kernel and variant, and small shapes with a partial tile on every axis."""

import pytest

import cutlt_kernels

pytest.importorskip("cuda.tile", reason="needs cuTile")

KERNELS = {name: cutlt_kernels.get_kernel(name) for name in cutlt_kernels.list_kernel_names()}
VARIANTS = [(name, variant) for name, kernel in KERNELS.items() for variant in kernel.variants]

_SHAPE_BY_RANK = {1: (20011,), 2: (131, 1301), 3: (300, 263, 203), 4: (3, 300, 263, 203)}
_SHAPE_BY_KERNEL = {
    "attention": (2, 2, 301, 40),
    "conv2d": (2, 9, 11, 70, 261, 3, 2),
    "index_add": (37, 1301, 71),
    "index_select": (37, 1301, 71),
    "linear_attention": (2, 2, 301, 40),
    "spmm_blocked_ell": (3, 2, 64, 320, 131),
    "upsample_nearest": (2, 3, 21, 261),
}


def get_unaligned_shape(name):
    return _SHAPE_BY_KERNEL.get(name) or _SHAPE_BY_RANK[len(KERNELS[name].dims)]


def get_aligned_shape(name):
    """A small shape that most tiles divide."""
    shapes = {
        "attention": (1, 1, 256, 64),
        "conv2d": (2, 8, 8, 64, 128, 3, 3),
        "index_add": (8, 1024, 16),
        "index_select": (8, 1024, 16),
        "linear_attention": (1, 1, 256, 64),
        "spmm_blocked_ell": (2, 2, 64, 256, 256),
        "upsample_nearest": (1, 2, 64, 64),
    }
    shape_by_rank = {1: (8192,), 2: (64, 1024), 3: (256, 256, 128), 4: (2, 256, 256, 128)}
    return shapes.get(name) or shape_by_rank[len(KERNELS[name].dims)]


def list_dtypes(name, variant):
    unsupported = ("i8", "u8") if (name, variant) == ("matmul", "naive") else ()
    return [dtype for dtype in KERNELS[name].dtypes if dtype not in unsupported]


TYPED_VARIANTS = [
    (name, variant, dtype) for name, variant in VARIANTS for dtype in list_dtypes(name, variant)
]

# Code paths that the default options and the shapes above do not cover: (kernel, shape, options).
EDGE_CASES = [
    ("attention", (1, 2, 256, 256), {"causal": True}),
    ("attention", (1, 2, 128, 64), {}),
    ("attention", (1, 2, 70, 21), {"causal": True}),  # the inputs are copied to aligned workspaces
    ("linear_attention", (1, 2, 70, 99), {}),
    ("conv2d", (2, 12, 9, 64, 32, 3, 3), {"stride": 2, "padding": 0}),
    ("conv2d", (1, 5, 5, 3, 8, 7, 7), {"stride": 3, "padding": 4}),
    ("conv2d", (2, 8, 7, 80, 48, 3, 3), {}),  # TMA, with partial boxes
    ("conv2d", (1, 17, 10, 16, 16, 2, 3), {"padding": 0}),
    ("linear_attention", (1, 2, 130, 128), {}),
    ("matmul_epilogue", (130, 136, 72), {"activation": "none", "scale": -0.5}),
    ("matmul_epilogue", (130, 136, 72), {"activation": "relu", "scale": 3}),
    ("matmul_epilogue", (130, 136, 72), {"activation": "silu"}),
    ("matmul_grouped", (40, 25, 16, 16), {}),  # most groups are empty
    ("matmul_splitk", (16, 16, 20000), {}),  # the last splits are empty
    ("matmul_streamk", (1500, 3000, 328), {}),  # a full wave, and K ranges that span two tiles
    ("rmsnorm", (2, 17001), {"eps": 0.5}),  # a row longer than a tile
    ("saxpy", (100,), {"alpha": -0.3}),
    ("softmax", (2, 17001), {}),
    ("spmm_blocked_ell", (2, 3, 16, 64, 40), {}),
    ("upsample_nearest", (1, 4, 5, 3), {"scale": 3}),
]
