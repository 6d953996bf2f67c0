"""The text of each bottleneck class, stall reason and timeline cause, from KIND.toml in this directory."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cutlt_ncu.api.explain import Topic
from cutlt_ncu.model import Message
from cutlt_ncu.render.message import resolve_messages


@dataclass(frozen=True)
class TopicText:
    kind: str
    name: str
    title: str
    meaning: str
    commands: dict[str, str]  # a command, and what to read in its answer
    causes: dict[str, str]  # a cause, and the condition under which it applies
    advice: str | None


def load_topic(topic: Topic) -> TopicText:
    entry = _load_entries(topic.kind)[topic.name]
    is_timeline_cause = topic.kind == "timeline_cause"
    return TopicText(
        topic.kind,
        topic.name,
        entry["title"],
        " ".join(entry["meaning"].split()),
        {f"cutlt-ncu {command}": purpose for command, purpose in entry.get("commands", {}).items()},
        entry.get("causes", {}),
        resolve_messages(Message(f"timeline.fix_{topic.name}")) if is_timeline_cause else entry.get("advice"),
    )


@cache
def _load_entries(kind: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{kind}.toml").read_text(encoding="utf-8"))
