"""The renderer of `run`."""

from __future__ import annotations

from cutlt_ncu.bundle.requests import format_config
from cutlt_ncu.harness.verify import VerificationResult
from cutlt_ncu.render.case_fields import build_gpu_json, build_request_json
from cutlt_ncu.render.environment import render_template
from cutlt_ncu.render.formats import Json


def build_json(result: VerificationResult) -> Json:
    return {
        **build_request_json(result.request),
        "gpu": build_gpu_json(result.gpu),
        "config": result.config,
        "tuned": result.tuned,
        "ok": result.ok,
        "error": result.error,
        "tolerance": result.tolerance,
        "message": result.message,
        "notes": result.notes,
    }


def render_markdown(result: VerificationResult, show_all: bool) -> str:
    return render_template("verification.md.j2", result=result, config=format_config(result.config))
