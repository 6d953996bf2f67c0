"""Kernels of the form `(x, y, count, size)` with small tiles. Only some keep their result if `size` grows."""

import cuda.tile as ct

Int = ct.Constant[int]


@ct.kernel
def scale(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (size,)) * 2)


@ct.kernel
def scale_by_gather(x, y, count, size: Int):
    index = ct.bid(0) * size + ct.arange(size, dtype=ct.int32)
    ct.store(y, (ct.bid(0),), ct.gather(x, (index,)) * count)


@ct.kernel
def subtract_group_maximum(x, y, count, size: Int):
    values = ct.load(x, (ct.bid(0),), (size,))
    ct.store(y, (ct.bid(0),), values - ct.max(values, axis=0))


@ct.kernel
def scan_groups(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.cumsum(ct.load(x, (ct.bid(0),), (size,)), axis=0))


@ct.kernel
def add_runtime_count(x, y, count, size: Int):
    total = ct.zeros((size,), ct.float32)
    for step in range(count):
        total += ct.load(x, (ct.bid(0) * count + step,), (size,))
    ct.store(y, (ct.bid(0),), total)


@ct.kernel
def divide_by_size(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (size,)) * (1 / size))


@ct.kernel
def scale_per_group(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (size,)) * ct.load(x, (ct.bid(0),), (1,)))


@ct.kernel
def add_position_in_group(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (size,)) + ct.arange(size, dtype=ct.int32))


@ct.kernel
def add_group_index(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (size,)) + ct.bid(0))


@ct.kernel
def copy_next_group(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0) + 1,), (size,)))


@ct.kernel
def repeat_groups(x, y, count, size: Int):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0) // 2,), (size,)))
