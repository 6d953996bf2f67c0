"""Profile → Analysis. No I/O, and no knowledge of file formats."""

from __future__ import annotations

from cutlt_ncu.diagnose import classification, findings, performance_model, profile_warnings, resources
from cutlt_ncu.diagnose.implementation import add_implementation_facts
from cutlt_ncu.diagnose.language import detect_language
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.diagnose.limit import LimitCheck, check_limit
from cutlt_ncu.diagnose.run_shares import add_run_share, estimate_run_speedup, list_run_notes
from cutlt_ncu.diagnose.sample_warnings import list_sample_warnings
from cutlt_ncu.hardware import stalls, units
from cutlt_ncu.model import (
    Analysis,
    Diagnosis,
    Language,
    Message,
    Outlook,
    Profile,
    UnitLoad,
    cutile_name,
)
from cutlt_ncu.model.grouping import LaunchGroup, group_launches


def diagnose_profile(profile: Profile, language: Language | None = None) -> Analysis:
    """Return one diagnosis per launch group. `language` overrides the detected language."""
    kernels = [
        add_run_share(_diagnose_group(group, language), profile.run_records.get(group.median.file))
        for group in group_launches(profile.launches)
    ]
    kernels.sort(key=lambda kernel: -(kernel.run_share or 0))  # stable, so otherwise by profiled time
    return Analysis(
        tuple(kernels),
        warnings=(
            *profile.warnings,
            *profile_warnings.list_profile_warnings(kernels),
            *list_sample_warnings(kernels, profile.run_records),
        ),
        notes=(
            *list_run_notes(profile.run_records, len({kernel.file for kernel in kernels})),
            *profile.notes,
        ),
        run_speedup=estimate_run_speedup(kernels),
        input_files=profile.files,
        run_records=profile.run_records,
    )


def _diagnose_group(group: LaunchGroup, language: Language | None) -> Diagnosis:
    launch = group.median
    kernel = LaunchMetrics(launch, language or detect_language(launch))
    result = classification.classify_bottleneck(kernel)
    warnings = profile_warnings.list_kernel_warnings(kernel)
    is_kernel = launch.workload_type in (None, "kernel")
    can_estimate = not warnings and (result.bottleneck != "UNKNOWN" or kernel.has_sm_and_memory_loads)
    candidates = findings.rank_candidates(kernel, can_estimate=can_estimate) if is_kernel else []
    limit = check_limit(kernel, candidates) if can_estimate else LimitCheck()
    candidates = findings.select_candidates(candidates, is_saturated=limit.is_saturated)
    combined_effect = findings.combine_effects(candidates)
    outlook = None
    if can_estimate:
        after = performance_model.estimate_speedup(kernel, combined_effect)
        speedup = max([after.speedup, *(candidate.speedup or 1 for candidate in candidates)])
        headroom = max(1.0, after.headroom * after.speedup / speedup)
        outlook = Outlook(speedup, units.format_limiter(after.limit), headroom, after.limit)
    decoded = cutile_name.decode_cutile_name(launch.name)
    durations = [timed.metrics["duration"] for timed in group.timed]
    notes = () if launch.summary_of is None else (Message("diagnose.summary"),)
    return Diagnosis(
        name=decoded.name if decoded else launch.name,
        arguments=decoded.arguments if decoded else None,
        signature=launch.signature,
        language=kernel.language,
        file=launch.file,
        launch=launch.index,
        launches=group.count,
        measured=True,
        duration_ns=kernel.get("duration"),
        duration_range_ns=(min(durations), max(durations)) if durations else None,
        total_ns=group.total_ns if durations else None,
        gpu=launch.gpu or (launch.compute_capability and "sm_{}{}".format(*launch.compute_capability)),
        grid=launch.grid,
        block=launch.block,
        process_id=launch.process_id,
        device_id=launch.device_id,
        compute_capability=launch.compute_capability,
        nvtx=launch.nvtx,
        bottleneck=result.bottleneck,
        confidence="low" if warnings or notes else result.confidence,
        path=result.path,
        missing=result.missing,
        at_limit=limit.at_limit,
        limit_check=limit.open_question,
        kernel_class=kernel.kernel_class if is_kernel else None,
        facts=add_implementation_facts(kernel),
        findings=tuple(findings.build_finding(kernel, candidate) for candidate in candidates),
        outlook=outlook,
        resources=resources.build_resources(kernel),
        roofline=resources.build_roofline(kernel),
        absolutes=resources.build_absolutes(kernel),
        stall_reasons=resources.compute_stall_reasons(kernel),
        units=tuple(
            UnitLoad(unit, units.UNIT_LABELS[unit], load, load * combined_effect.units.get(unit, 1.0))
            for unit, load in sorted(kernel.loads.items(), key=lambda item: -item[1])
        ),
        stalls={
            stalls.STALL_CLASSES[name].label: share
            for name, share in sorted(kernel.stalls.items(), key=lambda item: -item[1])
            if 0 < share < 1
        },
        metrics=kernel.metrics,
        line_samples=launch.line_samples,
        warnings=warnings,
        notes=notes,
    )
