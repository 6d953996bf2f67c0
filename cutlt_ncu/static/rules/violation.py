"""The result of a rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cutlt_ncu.model import Finding, Message
from cutlt_ncu.static.build import KernelBuild
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.tile_sizes import TileSizeProbe


@dataclass(frozen=True)
class RuleViolation:
    finding: Finding  # its `change` is the advice to show if no candidate is accepted
    severity: int  # sorts the findings, highest first; not a speed-up
    # Yields the most promising candidate first.
    iter_candidates: Callable[[TileSizeProbe], Iterable[FixCandidate | None]] = lambda probe: ()
    # Compares a candidate's build with the original; returns None if it is no better.
    describe_effect: Callable[[KernelBuild], Message | None] = lambda after: None
    kind: str = ""  # distinguishes the violations of one cause
