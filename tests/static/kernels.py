"""Kernels as users write them. A comment such as `# mma` marks a line that a test expects to be named."""

import cuda.tile as ct

Int = ct.Constant[int]
TILE = 16


@ct.kernel
def matmul(a, b, c, tm: Int, tn: Int, tk: Int):
    i, j = ct.bid(0), ct.bid(1)
    acc = ct.zeros((tm, tn), ct.float32)
    for k in range(ct.num_tiles(a, 1, (tm, tk))):
        x = ct.load(a, (i, k), (tm, tk), padding_mode=ct.PaddingMode.ZERO)  # load_a
        y = ct.load(b, (k, j), (tk, tn), padding_mode=ct.PaddingMode.ZERO)
        acc = ct.mma(x, y, acc)  # mma
    ct.store(c, (i, j), acc.astype(c.dtype))  # store_c


@ct.kernel
def matmul_silu(a, b, bias, c, tile: Int):
    i, j = ct.bid(0), ct.bid(1)
    acc = ct.zeros((tile, tile), ct.float32)
    for k in range(ct.cdiv(a.shape[1], 32)):
        acc += ct.matmul(  # matmul
            ct.load(a, (i, k), (tile, 32)),
            ct.load(b, (k, j), (32, tile)),
        )
    acc += ct.load(bias, (j,), (tile,))
    acc /= 1 + ct.exp(-acc)
    ct.store(c, (i, j), acc.astype(c.dtype))


@ct.kernel
def matmul_by_gather(a, b, c, tile: Int):
    rows = ct.bid(0) * tile + ct.arange(tile, dtype=ct.int32)
    acc = ct.zeros((tile, tile), ct.float32)
    for k in range(ct.cdiv(a.shape[1], tile)):
        columns = k * tile + ct.arange(tile, dtype=ct.int32)
        x = ct.gather(a, (rows[:, None], columns[None, :]))  # gather_a
        acc = ct.mma(x, ct.load(b, (k, ct.bid(1)), (tile, tile)), acc)
    ct.store(c, (ct.bid(0), ct.bid(1)), acc.astype(c.dtype))


@ct.kernel
def matmul_by_sum(a, b, c):
    x, y = ct.load(a, (ct.bid(0), 0), (16, 16)), ct.load(b, (0, ct.bid(1)), (16, 16))
    ct.store(c, (ct.bid(0), ct.bid(1)), ct.sum(x[:, :, None] * y[None, :, :], 1))  # by_sum


@ct.kernel
def double(x, y, tile: Int):
    values = ct.load(x, (ct.bid(0),), (tile,))  # load_1d
    ct.store(y, (ct.bid(0),), values + values)  # add


@ct.kernel
def double_by_global(x, y):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (TILE,)) * 2)  # global


@ct.kernel
def double_2d(x, y, rows: Int, columns: Int):
    index = (ct.bid(0), ct.bid(1))
    ct.store(y, index, ct.load(x, index, (rows, columns)) * 2)  # load_2d


@ct.kernel
def double_by_gather(x, y, tile: Int):
    index = ct.bid(0) * tile + ct.arange(tile, dtype=ct.int32)
    ct.scatter(y, index, ct.gather(x, index) * 2)


@ct.kernel
def double_by_mask(x, y, n, tile: Int):
    index = ct.bid(0) * tile + ct.arange(tile, dtype=ct.int32)
    ct.store(y, (ct.bid(0),), ct.gather(x, index, mask=index < n) * 2)  # mask


@ct.kernel
def double_by_flat_index(x, y, tile: Int):
    index = ct.bid(0) * tile + ct.arange(tile, dtype=ct.int32)
    ct.store(y, (ct.bid(0),), ct.gather(x, (index // x.shape[1], index % x.shape[1])) * 2)  # flat


@ct.kernel
def stencil(x, y, tile: Int):
    index = ct.bid(0) * tile + ct.arange(tile, dtype=ct.int32)
    ct.store(y, (ct.bid(0),), ct.gather(x, index - 1) + ct.gather(x, index) + ct.gather(x, index + 1))


@ct.kernel
def lookup(table, index, y, tile: Int):
    ct.store(y, (ct.bid(0),), ct.gather(table, ct.load(index, (ct.bid(0),), (tile,)) % 1000))


@ct.kernel
def divide(x, y, z, tile: Int):
    ct.store(z, (ct.bid(0),), ct.load(x, (ct.bid(0),), (tile,)) / ct.load(y, (ct.bid(0),), (tile,)))


@ct.kernel
def square_in_double(x, y, tile: Int):
    wide = ct.load(x, (ct.bid(0),), (tile,)).astype(ct.float64)  # widen
    ct.store(y, (ct.bid(0),), (wide * wide + 1.5).astype(y.dtype))


@ct.kernel
def softmax(x, y, width: Int):
    row = ct.load(x, (ct.bid(0), 0), (1, width))  # load_row
    weights = ct.exp(row - ct.max(row, axis=1, keepdims=True))  # exp
    weights /= ct.sum(weights, axis=1, keepdims=True)
    ct.store(y, (ct.bid(0), 0), weights)


@ct.kernel
def normalize(x, y, eps, width: Int):
    row = ct.load(x, (ct.bid(0), 0), (1, width))
    scale = 1 / ct.sqrt(ct.sum(row * row, axis=1, keepdims=True) / width + eps)
    ct.store(y, (ct.bid(0), 0), row * scale)


@ct.kernel
def take_logarithm(x, y, tile: Int):
    ct.store(y, (ct.bid(0),), ct.log(ct.load(x, (ct.bid(0),), (tile,))))


@ct.kernel
def gram_of_list(xs, y, tile: Int):
    x, step, total = xs[ct.bid(0)], 0, ct.zeros((tile, tile), ct.float16)
    while step * tile < x.shape[0]:
        if step % 2 == 0:
            total += ct.load(x, (0, step), (tile, tile), order=(1, 0))
        step += 1
    ct.store(y, (ct.bid(0), 0), total @ total)


@ct.kernel
def sum_rows(x, y, tile: Int):
    total = ct.zeros((1, tile), ct.float32)
    for k in range(ct.cdiv(x.shape[1], tile)):
        total += ct.load(x, (ct.bid(0), k), (1, tile))
    ct.store(y, (ct.bid(0), 0), ct.sum(total, axis=1, keepdims=True))


@ct.kernel
def multiply_pages(a, pages, table, c):
    x, acc, index = (
        ct.load(a, (0, 0), (64, 64)),
        ct.zeros((64, 64), ct.float32),
        ct.arange(64, dtype=ct.int32),
    )
    for k in range(table.shape[0]):
        y = ct.gather(pages, (ct.load(table, (k,), ()), index[:, None], index[None, :]))  # page
        acc = ct.mma(x, y, acc)
    ct.store(c, (0, 0), acc)
