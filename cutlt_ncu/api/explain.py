"""Select the causes, bottleneck classes and stall reasons to explain."""

from __future__ import annotations

__lazy_modules__ = ["difflib"]

import difflib
import re
from dataclasses import dataclass
from typing import Literal, get_args

from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.stalls import STALL_ABBREVIATIONS, STALL_CLASSES
from cutlt_ncu.model import Bottleneck
from cutlt_ncu.model.timeline import TimelineBottleneck, TimelineCause

TopicKind = Literal["bottleneck", "stall", "timeline_cause"]

# Warp sampling and the scheduler's counters spell these reasons differently.
_STALL_SYNONYMS = {"no_instructions": "no_instruction", "warpgroup_arrive": "gmma"}
_STALL_NAME = re.compile(r"(?:stall_|.*_stalled_)?(.+?)(?:_stalls?)?(?:_not_issued|_per_\w+)?")


@dataclass(frozen=True)
class Topic:
    kind: TopicKind
    name: str  # render/topics has the text


@dataclass(frozen=True)
class Explanation:
    causes: tuple[str, ...]  # render/advice has the text
    topics: tuple[Topic, ...]
    is_index: bool = False


_TOPICS = (
    *(
        Topic("bottleneck", name)
        for name in dict.fromkeys(get_args(Bottleneck) + get_args(TimelineBottleneck))
    ),
    *(Topic("stall", name) for stall in STALL_CLASSES.values() for name in stall.reasons.split()),
    *(Topic("timeline_cause", name) for name in get_args(TimelineCause)),
)


def explain(name: str | None = None) -> Explanation:
    """Select all that `name` denotes, ignoring case and separators. Without `name`, select everything."""
    if name is None:
        return Explanation(tuple(sorted(CAUSES)), _TOPICS, is_index=True)
    key = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    stall = match[1] if (match := _STALL_NAME.fullmatch(key)) else key
    reason = STALL_ABBREVIATIONS.get(stall, stall)
    keys = {"stall": _STALL_SYNONYMS.get(reason, reason)}
    topics = tuple(topic for topic in _TOPICS if topic.name.lower() == keys.get(topic.kind, key))
    causes = tuple(cause for cause in CAUSES if cause in (key, *(topic.name for topic in topics)))
    if not causes and not topics:
        names = {known.lower(): known for known in (*CAUSES, *(topic.name for topic in _TOPICS))}
        similar = [known for known in names if stall and stall in known]
        similar = similar or difflib.get_close_matches(stall, names, cutoff=0.7)
        choices = ", ".join(names[known] for known in similar or sorted(CAUSES))
        raise InputError(
            f"Unknown cause, bottleneck class or stall reason {name!r}.\n"
            f"{'Similar names' if similar else 'Causes'}: {choices}. `cutlt-ncu explain` lists all names."
        )
    return Explanation(causes, topics)
