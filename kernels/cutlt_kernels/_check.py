"""Compare a result with its float64 reference."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cutlt_kernels._arrays import DTYPES, Array

CHUNK_SIZE = 2**16  # elements compared at a time, to stay in the CPU's cache
F16_SUBNORMAL_SPACING = 2.0**-24


@dataclass(frozen=True)
class OutputCheck:
    ok: bool
    error: float  # the largest scaled error; infinite if an element is NaN or was never written
    tolerance: float
    message: str  # one sentence; on failure it names the element with the largest error


def compare_output(name: str, actual: Array, expected: Array, dtype: str) -> OutputCheck:
    """Divide each element's error by |expected| plus the RMS of its row or of the output, if that is larger.

    The RMS term allows for cancellation: a small sum keeps the rounding error of its large terms.
    """
    tolerance = DTYPES[dtype].tolerance
    if actual.shape != expected.shape:
        message = f"`{name}` has shape {actual.shape}, not {expected.shape}."
        return OutputCheck(False, math.inf, tolerance, message)
    columns = expected.shape[-1]
    mean_squares = np.einsum("ij,ij->i", *[expected.reshape(-1, columns)] * 2, dtype=np.float64) / columns
    min_scale = F16_SUBNORMAL_SPACING / tolerance if dtype == "f16" else np.finfo(np.float32).tiny
    row_scale = np.sqrt(np.maximum(mean_squares, mean_squares.mean())) + min_scale

    actual_rows, expected_rows = actual.reshape(-1, columns), expected.reshape(-1, columns)
    max_error, max_error_index, mismatch_count = 0.0, 0, 0
    rows_per_chunk = max(1, CHUNK_SIZE // columns)
    for row in range(0, len(row_scale), rows_per_chunk):
        for column in range(0, columns, CHUNK_SIZE):
            chunk = np.s_[row : row + rows_per_chunk, column : column + CHUNK_SIZE]
            with np.errstate(invalid="ignore"):
                errors = np.abs(actual_rows[chunk].astype(np.float64) - expected_rows[chunk])
            errors /= np.abs(expected_rows[chunk]) + row_scale[row : row + rows_per_chunk, None]
            errors[np.isnan(errors)] = np.inf
            mismatch_count += int(np.count_nonzero(errors > tolerance))
            if errors.max() > max_error:
                max_error = float(errors.max())
                max_error_index = row * columns + column + int(errors.argmax())

    if not mismatch_count:
        message = f"The largest error is {max_error:.2g}; the tolerance is {tolerance:g}."
        return OutputCheck(True, max_error, tolerance, message)
    index = tuple(int(i) for i in np.unravel_index(max_error_index, expected.shape))
    message = (
        f"{mismatch_count:,} of {expected.size:,} elements of `{name}` are wrong; "
        f"{name}{list(index)} is {float(actual[index]):.6g}, not {float(expected[index]):.6g}."
    )
    return OutputCheck(False, max_error, tolerance, message)
