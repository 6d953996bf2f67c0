"""Fit cutlt_ncu/diagnose/calibration.py's coefficients to measured pairs, and validate them by author.

Usage: python benchmarks/fit_coefficients.py PAIRS.tsv [--samples NCU_HOME/extras/samples]
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from statistics import fmean, median
from typing import NamedTuple

import accuracy
import numpy as np

from cutlt_ncu.diagnose import findings
from cutlt_ncu.diagnose.calibration import (
    EstimateInputs,
    ModelCoefficients,
    calibrate_speedup,
    compute_interval,
)
from cutlt_ncu.diagnose.language import detect_language
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.model.analysis import MIN_SPEEDUP
from cutlt_ncu.read import load_profile

TAIL_FRACTION = 0.1  # of the pairs, beyond each end of the interval


class FitSample(NamedTuple):
    author: str
    speedup: float
    inputs: EstimateInputs | None  # None if the rule for the pair's cause found no candidate


def build_sample(pair: accuracy.MeasuredPair) -> FitSample:
    [launch] = load_profile([str(pair.path)], launch=pair.launch).launches
    kernel = LaunchMetrics(launch, detect_language(launch))
    ranked = findings.rank_candidates(kernel, can_estimate=True) if kernel.loads else []
    inputs = next((item.inputs for item in ranked if item.cause == pair.cause), None)
    return FitSample(pair.author, pair.speedup, inputs)


def fit_quantile(terms: Sequence[Sequence[float]], targets: Sequence[float], quantile: float) -> list[float]:
    """Return the two non-negative weights of `terms` with the least pinball loss, to two decimals."""
    grid = np.array(list(product(np.arange(0, 1.5, 0.01), repeat=2)))
    residuals = np.array(targets) - grid @ np.array(terms).T
    losses = np.maximum(quantile * residuals, (quantile - 1) * residuals).sum(axis=1)
    return [round(float(weight), 2) for weight in grid[losses.argmin()]]


def fit_coefficients(samples: Sequence[FitSample]) -> ModelCoefficients:
    found = [(sample.inputs, math.log(sample.speedup)) for sample in samples if sample.inputs]
    weights = fit_quantile([inputs.terms for inputs, _ in found], [target for _, target in found], 0.5)
    point = ModelCoefficients._make([*weights, 0, 0, 0, 0])
    estimates = [(math.log(calibrate_speedup(inputs, point)), target) for inputs, target in found]
    estimates = [item for item in estimates if item[0] >= math.log(MIN_SPEEDUP)]
    terms = [(1.0, estimate) for estimate, _ in estimates]
    low, high = (
        fit_quantile(terms, [sign * (target - estimate) for estimate, target in estimates], 1 - TAIL_FRACTION)
        for sign in (-1, 1)
    )
    return ModelCoefficients(*weights, *low, *high)


def print_cross_validation(samples: Sequence[FitSample]) -> None:
    """Estimate each author's pairs with coefficients that were fitted to the other authors'."""
    errors, in_range, widths, promises = [], [], [], []
    authors = {sample.author for sample in samples}
    for author in authors:
        coefficients = fit_coefficients([sample for sample in samples if sample.author != author])
        for sample in (sample for sample in samples if sample.author == author):
            speedup = calibrate_speedup(sample.inputs, coefficients) if sample.inputs else 1.0
            errors.append(abs(math.log(speedup / sample.speedup)))
            if sample.speedup < accuracy.MIN_EFFECTIVE_SPEEDUP:
                promises.append(speedup >= accuracy.MIN_PROMISED_SPEEDUP)
            if speedup >= MIN_SPEEDUP:
                low, high = compute_interval(speedup, coefficients)
                in_range.append(low <= sample.speedup <= high)
                widths.append(high / low)
    print(f"Leaving out each of {len(authors)} authors, {len(samples)} pairs:")
    print(f"  error factor {math.exp(fmean(errors)):.2f}, false promises {accuracy.format_share(promises)}")
    print(f"  coverage {accuracy.format_share(in_range)}, median high / low {median(widths):.2f}")


def main() -> None:
    parser = accuracy.create_parser(__doc__)
    options = parser.parse_args()
    if accuracy.is_blind_set(options.pairs):
        parser.error(f"{options.pairs.name} is a blind set, and nothing may be fitted to it")
    samples = list(map(build_sample, accuracy.read_pairs(options.pairs, options.samples)))
    print(f"FITTED = {fit_coefficients(samples)}")
    print_cross_validation(samples)


if __name__ == "__main__":
    main()
