"""After a run under ncu: save its record and its CSV export, and diagnose it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cutlt_ncu.collect.ncu_options import FIRST_TWO_INVOCATIONS, NcuOptions, find_option, get_launch_cap
from cutlt_ncu.collect.ncu_run import NcuRun, NcuSession
from cutlt_ncu.collect.run_files import save_run_record
from cutlt_ncu.collect.top_plan import TopPlan, adopt_signatures, attribute_shares
from cutlt_ncu.diagnose import diagnose_profile
from cutlt_ncu.errors import CutltError, ExportTimeoutError, HostError, InputError, InterruptError
from cutlt_ncu.model import Analysis, Launch, Message
from cutlt_ncu.model.run_record import RunRecord
from cutlt_ncu.read import load_collected_profile, load_profile
from cutlt_ncu.toolchain.ncu_export import export_csv
from cutlt_ncu.toolchain.ncu_log import explain_failure


def finish_run(
    session: NcuSession, run: NcuRun, stem: Path, options: NcuOptions, plan: TopPlan | None = None
) -> tuple[Analysis, CutltError | None]:
    """Return the diagnosis, and the failure of the run or of the export."""
    invocations = find_option(options, "--kernel-id")
    record = RunRecord(
        run.status,
        run.program_exit_status,
        sampled=invocations is not None and invocations.value == FIRST_TWO_INVOCATIONS,
    )
    try:
        launches = load_profile([run.report]).launches
    except InputError as error:
        raise run.failure or HostError(explain_failure(run.log) or str(error)) from error
    record = replace(record, launch_count=len(launches), launch_cap=_find_reached_cap(options, launches))
    warnings = []
    if plan:
        plan = adopt_signatures(plan, launches)
        record = replace(
            record,
            kernels=plan.totals,
            shares=attribute_shares(plan, launches),
            autotuning_launch_count=plan.autotuning_launch_count,
        )
        profiled = {launch.signature for launch in launches}
        if missing := [signature for signature in plan.signatures if signature not in profiled]:
            warnings.append(Message("profile.top_kernels_missing", signatures=missing))
        else:  # the timing run covers every launch, so the cap cost nothing
            record = replace(record, launch_cap=None)
    save_run_record(stem, record)

    failure, csv, notes = run.failure, stem.with_suffix(".csv"), []
    if run.status not in ("timed_out", "interrupted"):
        try:
            export_csv(session.ncu, run.report, csv, session.remaining_seconds)
        except (ExportTimeoutError, InterruptError) as error:
            failure = failure or error
        except HostError as error:
            notes.append(Message("profile.export_failed", reason=str(error).partition("\n")[0]))
    profile = load_collected_profile(csv, run.report) if csv.exists() else load_profile([run.report])
    analysis = diagnose_profile(profile)
    notes.append(Message("profile.saved", report=str(run.report), has_csv=csv.exists()))
    return replace(
        analysis, warnings=(*analysis.warnings, *warnings), notes=(*analysis.notes, *notes)
    ), failure


def _find_reached_cap(options: NcuOptions, launches: Sequence[Launch]) -> int | None:
    """A report with more launches than the cap shows that ncu counted each process separately."""
    launch_cap = get_launch_cap(options)
    counts = Counter(launch.process_id for launch in launches).values()
    return launch_cap if launch_cap and (len(launches) == launch_cap or max(counts) >= launch_cap) else None


def raise_if_failed(analysis: Analysis, failure: CutltError | None) -> Analysis:
    if failure:
        failure.partial_result = analysis
        raise failure
    return analysis
