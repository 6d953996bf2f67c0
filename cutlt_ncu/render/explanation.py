"""The renderer of `explain`."""

from __future__ import annotations

from cutlt_ncu.api.explain import Explanation
from cutlt_ncu.render.advice import FIX_VARIANTS, load_advice
from cutlt_ncu.render.environment import render_template
from cutlt_ncu.render.formats import Json
from cutlt_ncu.render.topics import load_topic


def build_json(explanation: Explanation) -> Json:
    return {
        "causes": [
            {
                "cause": advice.cause,
                "title": advice.title,
                "mechanism": advice.mechanism,
                "signs": advice.signs,
                "skip": advice.skip,
                "fixes": {
                    name: {"text": fix.text, "sketch": fix.sketch} for name, fix in advice.fixes.items()
                },
            }
            for advice in map(load_advice, explanation.causes)
        ],
        "topics": [
            {
                "kind": topic.kind,
                "name": topic.name,
                "title": topic.title,
                "meaning": topic.meaning,
                "commands": [{"command": key, "shows": text} for key, text in topic.commands.items()],
                "causes": [{"cause": key, "when": text} for key, text in topic.causes.items()],
                "advice": topic.advice,
            }
            for topic in map(load_topic, explanation.topics)
        ],
    }


def render_markdown(explanation: Explanation, show_all: bool) -> str:
    return render_template(
        "causes.md.j2" if explanation.is_index else "explain.md.j2",
        entries=[load_advice(cause) for cause in explanation.causes],
        topics=[load_topic(topic) for topic in explanation.topics],
        headings=FIX_VARIANTS,
    )
