"""Read the report of a timing run: the duration and the launch configuration of every launch."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cutlt_ncu.errors import HostError

TIMING_METRICS = (
    "gpu__time_duration.sum",
    "launch__registers_per_thread",
    "launch__shared_mem_per_block_dynamic",
)


@dataclass(frozen=True)
class TimedLaunch:
    signature: str
    mangled_name: str
    process_id: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared_bytes: int
    registers: int
    duration_ns: float

    @property
    def configuration(self) -> tuple[object, ...]:
        """What ncu's `--kernel-id` counts invocations by, in each process."""
        return self.mangled_name, self.grid, self.block, self.dynamic_shared_bytes


def parse_timed_launches(demangled_csv: str, mangled_csv: str) -> list[TimedLaunch]:
    """Parse two raw-page exports of one report, which differ in `--print-kernel-base`."""
    launches = []
    for row, mangled_row in zip(_parse_rows(demangled_csv), _parse_rows(mangled_csv), strict=True):
        duration_ns, registers, shared_bytes = (_parse_number(row.get(name)) for name in TIMING_METRICS)
        launches.append(
            TimedLaunch(
                signature=row["Kernel Name"],
                mangled_name=mangled_row["Kernel Name"],
                process_id=int(row["Process ID"]),
                grid=_parse_dimensions(row["Grid Size"]),
                block=_parse_dimensions(row["Block Size"]),
                dynamic_shared_bytes=int(shared_bytes),
                registers=int(registers),
                duration_ns=duration_ns,
            )
        )
    if not any(launch.duration_ns for launch in launches):
        raise HostError("ncu timed no launch in the first run.\nRun again without --top.")
    return launches


def number_invocations(launches: Sequence[TimedLaunch]) -> list[int]:
    """Return the 1-based invocation number that ncu gives each launch."""
    counts: Counter[object] = Counter()
    numbers = []
    for launch in launches:
        counts[key := (launch.process_id, launch.configuration)] += 1
        numbers.append(counts[key])
    return numbers


def _parse_rows(text: str) -> list[dict[str, str]]:
    rows = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
    return [row for row in rows if row["ID"]]  # the row of units has no ID


def _parse_number(text: str | None) -> float:
    """A value that ncu did not collect counts as 0: such a launch still has an invocation number."""
    digits = (text or "").replace(",", "")
    return float(digits) if digits[:1].isdigit() else 0.0


def _parse_dimensions(text: str) -> tuple[int, ...]:
    return tuple(int(_parse_number(part.strip())) for part in text.strip("()").split(","))
