"""The renderer of `tune`."""

from __future__ import annotations

from cutlt_ncu.bundle.requests import format_config
from cutlt_ncu.harness.tune import TuningCandidate, TuningResult
from cutlt_ncu.render.case_fields import build_gpu_json, build_request_json, format_measurement
from cutlt_ncu.render.environment import render_template
from cutlt_ncu.render.formats import Json


def build_json(result: TuningResult) -> Json:
    return {
        **build_request_json(result.request),
        "measured": result.gpu is not None,
        "winner": result.fastest and _build_candidate_json(result.fastest),
        "arch": result.arch,
        "candidates": [_build_candidate_json(candidate) for candidate in result.candidates],
        "gpu": result.gpu and build_gpu_json(result.gpu),
        "stored": result.stored_path and str(result.stored_path),
    }


def render_markdown(result: TuningResult, show_all: bool) -> str:
    return render_template(
        "tuning.md.j2",
        result=result,
        candidates=sorted(result.candidates, key=lambda entry: (entry.is_rejected, entry.time_us or 0)),
        format_config=format_config,
        format_measurement=format_measurement,
    )


def _build_candidate_json(candidate: TuningCandidate) -> Json:
    return {
        "config": candidate.config,
        "default": candidate.is_default,
        "status": candidate.status,
        "detail": candidate.detail,
        "registers": candidate.registers,
        "shared_bytes": candidate.shared_bytes,
        "spill_bytes": candidate.spill_bytes,
        "time_us": candidate.time_us,
    }
