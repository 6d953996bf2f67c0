"""Triton kernels as users write them. Only the interpreter in .tools/triton imports this file."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def scale(x, y, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n)  # load
    tl.store(y + offsets, values * 2, mask=offsets < n)


@triton.jit
def subtract_group_maximum(x, y, GROUP: tl.constexpr):
    offsets = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    values = tl.load(x + offsets)  # load
    tl.store(y + offsets, values - tl.max(values, 0))


@triton.jit
def softmax(x, y, WIDTH: tl.constexpr):
    offsets = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    values = tl.load(x + offsets).to(tl.float32)
    weights = libdevice.exp(values - tl.max(values, 0))
    tl.store(y + offsets, tl.div_rn(weights, tl.sum(weights, 0)))


@triton.autotune(
    [triton.Config({"BM": 32, "BN": 32}, num_stages=2), triton.Config({"BM": 64, "BN": 64})], ["n"]
)
@triton.heuristics({"BK": lambda args: 64 // args["a"].element_size()})
@triton.jit
def matmul(
    a, b, c, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr = "ieee"
):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, n, BK):
        ks = start + tl.arange(0, BK)
        x = tl.load(a + rows[:, None] * n + ks[None, :])
        y = tl.load(b + ks[:, None] * n + columns[None, :])
        acc = tl.dot(x, y, acc, input_precision=PRECISION)  # dot
    tl.store(c + rows[:, None] * n + columns[None, :], acc)
