"""Full-precision exp, log, divide and square root each expand into a run of instructions."""

from __future__ import annotations

from cutlt_ncu.diagnose.candidate import FindingCandidate
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.performance_model import FixEffect, reduce_instructions, scale_all
from cutlt_ncu.hardware.units import HIGH_LOAD, SATURATED_LOAD
from cutlt_ncu.model import Message

DIVISION = 7  # instructions that an approximate division saves
FUNCTION = 5  # and an approximate exp, log or square root


def detect_candidate(kernel: LaunchMetrics) -> FindingCandidate | None:
    mix, load = kernel.mix, kernel.get_max_load("xu")
    if not mix:
        if load < SATURATED_LOAD * kernel.sm_coverage:
            return None
        return FindingCandidate(
            Message("special_functions.utilization", load=load),
            ("xu",),
            FixEffect({"xu": 0.7}, {"shared": 0.7, "shared_queue": 0.7}),
            weight=1.3,
        )
    # Integer division and FP64 also start from a MUFU; those belong to other causes.
    calls = mix.count("MUFU") - mix.count("I2F", modifier="RP")
    calls -= mix.count("MUFU", modifier="RCP64H") + mix.count("MUFU", modifier="RSQ64H")
    if calls < 0.01 * mix.total:
        return None
    divisions = min(calls, mix.count("FCHK"))
    # An approximate function is a MUFU and a multiply. Precise ones bring range checks and corrections,
    # so no more can go than the FP32 instructions beyond that.
    removable = max(0.0, mix.count("fp32") - 3 * calls) + 3 * divisions
    saved = min(DIVISION * divisions + FUNCTION * (calls - divisions), removable)
    remaining = 1 - min(saved / mix.total, 0.7)
    xu_remaining = (
        0.7 if load >= SATURATED_LOAD * kernel.sm_coverage else 1.0
    )  # a saturated pipe needs fewer calls
    return FindingCandidate(
        Message(
            "special_functions.counted",
            calls=calls,
            divisions=divisions,
            share=min(1.0, (saved + calls) / mix.total),
            load=load,
        ),
        ("xu", "instructions", "issue"),
        reduce_instructions(remaining, ("fma", "alu", "adu"))
        | FixEffect({"xu": xu_remaining}, scale_all(xu_remaining, ("shared", "shared_queue"))),
        "special",
        is_counted=True,
        weight=1.3 if load >= HIGH_LOAD or divisions > 0.01 * mix.total else 1.0,
    )
