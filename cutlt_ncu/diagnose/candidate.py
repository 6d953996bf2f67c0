"""The result of a cause's rule."""

from __future__ import annotations

from dataclasses import dataclass

from cutlt_ncu.diagnose.performance_model import FixEffect
from cutlt_ncu.model import Message


@dataclass(frozen=True)
class FindingCandidate:
    """A possible inefficiency. It becomes a finding if its priority is high enough."""

    detail: Message
    signals: tuple[str, ...]  # the evidence
    effect: FixEffect
    hotspot: str | None = None  # the key of its source line in `Launch.hotspots`
    fix: Message | None = None  # the exact change, where the numbers give one
    symptoms: tuple[str, ...] = ()  # causes that are less likely if this one ranks higher
    is_counted: bool = False  # the file counts the waste
    weight: float = 1.0  # the strength of the evidence, as a factor on the likelihood in ranking.py
