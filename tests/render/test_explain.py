"""`explain` for bottleneck classes, stall reasons and timeline causes."""

import json
import re
import shlex
from typing import get_args

import pytest

from cutlt_ncu.api.explain import Topic, explain
from cutlt_ncu.api.metrics import query_metrics
from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.signals import STALLS
from cutlt_ncu.model.timeline import TimelineCause
from cutlt_ncu.render import explanation
from cutlt_ncu.render.formats import render_result
from cutlt_ncu.render.topics import load_topic
from tests.conftest import ROOT

TOPICS = explain().topics


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("long_scoreboard", "long_scoreboard"),
        ("Stall Long Scoreboard", "long_scoreboard"),
        ("long scoreboard stalls", "long_scoreboard"),
        ("stall_long_sb (Not Issued)", "long_scoreboard"),
        ("smsp__average_warps_issue_stalled_dispatch_stall_per_issue_active.ratio", "dispatch_stall"),
        ("Stall Dispatch Stall", "dispatch_stall"),
        ("smsp__pcsamp_warps_issue_stalled_no_instructions_not_issued", "no_instruction"),
        ("warpgroup_arrive", "gmma"),
        ("Not Selected", "not_selected"),
        ("latency-bound", "LATENCY_BOUND"),
        ("LAUNCH_BOUND", "LAUNCH_BOUND"),
    ],
)
def test_name_spellings(name, expected):
    assert [topic.name for topic in explain(name).topics] == [expected]


@pytest.mark.parametrize(("name", "hint"), [("scoreboard", "short_scoreboard"), ("", "bank_conflicts")])
def test_unknown_name_lists_candidates(name, hint):
    with pytest.raises(InputError, match=hint):
        explain(name)


def test_name_of_both_a_cause_and_a_stall_gives_both(cli):
    answer = json.loads(cli("explain", "stall_barrier", "--format=json").stdout)
    assert [cause["cause"] for cause in answer["causes"]] == ["barrier"]
    [topic] = answer["topics"]
    assert list(topic) == ["kind", "name", "title", "meaning", "commands", "causes", "advice"]


def test_every_stall_and_timeline_cause_is_a_topic():
    messages = (ROOT / "cutlt_ncu/render/messages/timeline.md.j2").read_text(encoding="utf-8")
    assert set(re.findall(r"macro fix_(\w+)", messages)) == set(get_args(TimelineCause))
    assert {Topic("stall", name) for name in STALLS} <= set(TOPICS)


def test_every_topic_has_a_page_that_names_real_causes():
    index = render_result(explanation, explain(), "markdown")
    for topic in TOPICS:
        text = load_topic(topic)
        assert f"`{topic.name}`" in index
        assert text.meaning in render_result(explanation, explain(topic.name), "markdown")
        assert text.commands or text.advice
        assert set(text.causes) <= {*CAUSES, *get_args(TimelineCause)}


def test_every_suggested_pattern_matches_a_metric(samples):
    [kernel] = query_metrics(samples["transposeCoalesced"], ".").kernels
    commands = [shlex.split(command) for topic in TOPICS for command in load_topic(topic).commands]
    patterns = {pattern for command in commands if command[1] == "metrics" for pattern in command[3:]}
    assert patterns
    assert {p for p in patterns if not any(re.search(p, metric.name) for metric in kernel.metrics)} == set()
