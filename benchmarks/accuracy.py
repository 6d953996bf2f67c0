"""Score the diagnosis on before-and-after profiles, as docs/accuracy.md defines.

Usage: python benchmarks/accuracy.py PAIRS.tsv [--samples NCU_HOME/extras/samples] [--rows]

A file named validation*.tsv is a blind set: only its totals are printed.
"""

from __future__ import annotations

import argparse
import csv
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from cutlt_ncu import CutltError, analyze

MIN_EFFECTIVE_SPEEDUP = 1.15
MIN_PROMISED_SPEEDUP = 1.3


@dataclass(frozen=True)
class MeasuredPair:
    before: str
    path: Path
    launch: int
    cause: str
    speedup: float
    columns: dict[str, str]

    @property
    def author(self) -> str:
        return self.before.partition("/")[0].partition("+")[0]

    @property
    def is_effective(self) -> bool:
        return self.speedup >= MIN_EFFECTIVE_SPEEDUP


@dataclass(frozen=True)
class Prediction:
    """One tool's answer for a pair."""

    pair: MeasuredPair
    first_causes: tuple[str, ...] = ()
    top_causes: tuple[str, ...] = ()
    speedup: float = 1.0
    speedup_range: tuple[float, float] | None = None
    at_limit: bool = False
    summary: str = ""


@dataclass(frozen=True)
class Score:
    top1: list[bool]
    top3: list[bool]
    error_factor: float
    false_promises: list[bool]
    in_range: list[bool]
    range_widths: list[float]
    wrong_stops: list[bool]


def read_pairs(path: Path, samples: Path) -> list[MeasuredPair]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    pairs = []
    for row in rows:
        name = row["before"]
        sample = name.removeprefix("ncu-samples/")
        report = samples / sample if sample != name else path.parent / name
        pairs.append(
            MeasuredPair(name, report, int(row["before_launch"]), row["cause"], float(row["speedup"]), row)
        )
    return pairs


def predict_with_diagnosis(pair: MeasuredPair) -> Prediction:
    """An unreadable file counts as an answer without findings."""
    try:
        [kernel] = analyze(pair.path, launch=pair.launch).kernels
    except CutltError:
        return Prediction(pair, summary="unreadable")
    causes, finding = tuple(item.cause for item in kernel.findings), kernel.finding(pair.cause)
    return Prediction(
        pair,
        causes[:1],
        causes[:3],
        (finding and finding.speedup) or 1.0,
        finding.speedup_range if finding else None,
        kernel.at_limit,
        f"{kernel.kernel_class}: " + ", ".join(f"{item.cause} {item.speedup}" for item in kernel.findings),
    )


def predict_with_ncu(pair: MeasuredPair) -> Prediction:
    first, top = (tuple(pair.columns[name].split("|")) for name in ("ncu_top1", "ncu_top3"))
    return Prediction(pair, first, top, float(pair.columns["ncu_speedup"] or 1))


def compute_score(predictions: Sequence[Prediction]) -> Score:
    effective = [item for item in predictions if item.pair.is_effective]
    fixes = {(item.pair.before, item.pair.launch, item.pair.cause) for item in effective}

    def list_hits(get_causes: Callable[[Prediction], tuple[str, ...]]) -> list[bool]:
        return [
            any((item.pair.before, item.pair.launch, cause) in fixes for cause in get_causes(item))
            for item in effective
        ]

    ranges = [(item.speedup_range, item.pair.speedup) for item in predictions if item.speedup_range]
    return Score(
        top1=list_hits(lambda item: item.first_causes),
        top3=list_hits(lambda item: item.top_causes),
        error_factor=math.exp(fmean(abs(math.log(item.speedup / item.pair.speedup)) for item in predictions)),
        false_promises=[
            item.speedup >= MIN_PROMISED_SPEEDUP for item in predictions if not item.pair.is_effective
        ],
        in_range=[low <= measured <= high for (low, high), measured in ranges],
        range_widths=[high / low for (low, high), _ in ranges],
        wrong_stops=[item.at_limit for item in effective],
    )


def format_share(results: Sequence[bool]) -> str:
    return f"{sum(results)} of {len(results)} ({fmean(results):.0%})" if results else ""


def _format_figures(score: Score) -> dict[str, str]:
    return {
        "Top-1": format_share(score.top1),
        "Top-3": format_share(score.top3),
        "Error factor": f"{score.error_factor:.2f}",
        "False promises": format_share(score.false_promises),
        "Coverage": format_share(score.in_range),
        "Range, median high / low": f"{median(score.range_widths):.2f}" if score.range_widths else "",
        "Wrong stops": str(sum(score.wrong_stops)) if score.range_widths else "",
    }


def create_parser(description: str | None) -> argparse.ArgumentParser:
    ncu_home = Path(shutil.which("ncu") or "ncu").resolve().parent
    installed = [*ncu_home.glob("extras/samples"), *ncu_home.parent.glob("nsight-compute*/extras/samples")]
    installed += Path(__file__).parent.parent.glob(".tools/ncu/*/extras/samples")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pairs", type=Path)
    parser.add_argument(
        "--samples",
        type=Path,
        default=next(iter(installed), Path("ncu-samples")),
        help="ncu's extras/samples",
    )
    return parser


def is_blind_set(path: Path) -> bool:
    return path.stem.startswith("validation")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--rows", action="store_true", help="print every row's findings")
    options = parser.parse_args()
    if options.rows and is_blind_set(options.pairs):
        parser.error(f"--rows: {options.pairs.name} is a blind set")
    predictions = list(map(predict_with_diagnosis, read_pairs(options.pairs, options.samples)))
    for item in predictions if options.rows else ():
        pair = item.pair
        print(f"{pair.path.name[:22]:22} {pair.cause:20} {pair.speedup:5} {item.speedup:5} | {item.summary}")
    with_ncu = [item for item in predictions if item.pair.columns.get("ncu_top1")]
    subsets = {
        "All rows": predictions,
        "Rows with ncu's estimates": with_ncu,
        "ncu's rules": [predict_with_ncu(item.pair) for item in with_ncu],
    }
    columns = {
        f"{title} ({len(subset)})": _format_figures(compute_score(subset))
        for title, subset in subsets.items()
        if subset
    }
    print(f"| Figure | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for figure in next(iter(columns.values())):
        print(f"| {figure} | {' | '.join(column[figure] for column in columns.values())} |")
    if unreadable_count := sum(item.summary == "unreadable" for item in predictions):
        print(f"\nUnreadable files: {unreadable_count}")


if __name__ == "__main__":
    main()
