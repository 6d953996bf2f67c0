"""Correct the performance model's speedup by coefficients that are fitted to measured changes.

`python benchmarks/fit_coefficients.py PAIRS.tsv` prints the values of `FITTED`.
"""

from __future__ import annotations

import math
from typing import NamedTuple


class ModelCoefficients(NamedTuple):
    """Weights of the terms of ln(speedup), then the interval's ends: offset + slope × ln(speedup)."""

    model: float
    headroom: float
    low_offset: float
    low_slope: float
    high_offset: float
    high_slope: float


FITTED = ModelCoefficients(
    model=0.92, headroom=0.05, low_offset=0.18, low_slope=0.31, high_offset=0.05, high_slope=0.86
)


class EstimateInputs(NamedTuple):
    model_speedup: float
    max_speedup: float  # where a unit that the fix does not relieve reaches its peak
    headroom: float  # the kernel's distance from its roofline, as a speedup
    likelihood: float
    relative_priority: float  # 1 for the first finding

    @property
    def terms(self) -> tuple[float, float]:
        """The terms of ln(speedup).

        A fix gains less while a more important one is open. A likely fix gains more than the model says if
        the kernel is far from its roofline, because a real change also improves what was not counted.
        """
        return (
            math.sqrt(self.relative_priority) * math.log(self.model_speedup),
            self.relative_priority * min(self.likelihood, 1.0) * math.log(self.headroom),
        )


def calibrate_speedup(inputs: EstimateInputs, coefficients: ModelCoefficients = FITTED) -> float:
    model_term, headroom_term = inputs.terms
    speedup = math.exp(coefficients.model * model_term + coefficients.headroom * headroom_term)
    return max(1.0, min(speedup, inputs.max_speedup))


def compute_interval(speedup: float, coefficients: ModelCoefficients = FITTED) -> tuple[float, float]:
    """Return the 80% interval of the measured speedup. A low end under 1 means that the fix may be slower."""
    scale = math.log(speedup)
    return (
        speedup / math.exp(coefficients.low_offset + coefficients.low_slope * scale),
        speedup * math.exp(coefficients.high_offset + coefficients.high_slope * scale),
    )
