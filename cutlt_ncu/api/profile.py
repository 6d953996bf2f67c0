"""Run a program or a bundled kernel under ncu, and diagnose it."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.api.profile_kernel", "cutlt_ncu.api.profile_timing"]

import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from cutlt_ncu.api.profile_kernel import inspect_without_gpu, profile_kernel, resolve_kernel
from cutlt_ncu.api.profile_result import finish_run, raise_if_failed
from cutlt_ncu.api.profile_timing import time_launches
from cutlt_ncu.collect import ncu_options
from cutlt_ncu.collect.kernel_filter import build_signature_regex
from cutlt_ncu.collect.ncu_options import DEFAULT_LAUNCH_CAP
from cutlt_ncu.collect.ncu_run import NcuSession
from cutlt_ncu.collect.output_monitor import OutputCallback, write_to_stderr
from cutlt_ncu.collect.run_files import get_program_name, reserve_stem
from cutlt_ncu.collect.top_plan import plan_top_launches
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Analysis
from cutlt_ncu.text import sanitize_text
from cutlt_ncu.toolchain.driver import is_gpu_present
from cutlt_ncu.toolchain.ncu import require_ncu


def profile(
    target: str | Sequence[str | PathLike[str]],
    *,
    kernel: str | None = None,
    top: int | None = None,
    max_launches: int | None = None,
    variant: str | None = None,
    shape: str | None = None,
    dtype: str | None = None,
    out_dir: str | PathLike[str] = "ncu_reports",
    ncu: str | PathLike[str] | None = None,
    ncu_args: Sequence[str] = (),
    timeout: float | None = None,
    on_output: OutputCallback = write_to_stderr,
) -> Analysis:
    """Profile `target`: a command line as a list, or the name of a bundled kernel.

    The keyword arguments are the options of `cutlt-ncu profile`. `on_output` receives the program's output
    and progress messages. Raises `CutltError`; if a run that failed or timed out left a report, the error's
    `partial_result` is its diagnosis.
    """
    user_options = ncu_options.parse_user_options(ncu_args)
    program_arguments = {"--kernel": kernel, "--top": top, "--max-launches": max_launches}
    kernel_arguments = {"--variant": variant, "--shape": shape, "--dtype": dtype}
    is_bundled = isinstance(target, str)
    for name, value in (program_arguments if is_bundled else kernel_arguments).items():
        if value is not None:
            raise InputError(
                f"{name} is only for {'a program after `--`' if is_bundled else 'a bundled kernel'}."
            )

    def open_session() -> NcuSession:
        deadline = None if timeout is None else time.monotonic() + timeout
        return NcuSession(require_ncu(None if ncu is None else Path(ncu)), on_output, deadline)

    if isinstance(target, str):
        request = resolve_kernel(target, variant, shape, dtype)
        if ncu is None and not is_gpu_present():
            return inspect_without_gpu(request, timeout)
        return profile_kernel(open_session(), request, Path(out_dir), user_options)

    program = [fspath(argument) for argument in target]
    if not program or any(count is not None and count < 1 for count in (top, max_launches)):
        raise InputError("profile needs a non-empty command line, and positive `top` and `max_launches`.")
    if ncu_options.find_option(user_options, "--kernel-name") and (kernel or top):
        raise InputError(
            "--kernel and --top set ncu's kernel filter, so --ncu-arg cannot.\nUse --kernel REGEX."
        )
    build_signature_regex(kernel)  # reject an invalid expression before the run
    session, name = open_session(), get_program_name(program)
    launch_cap = max_launches or max(DEFAULT_LAUNCH_CAP, 2 * (top or 0))
    with reserve_stem(Path(out_dir), name) as stem:
        plan = failed_timing_run = None
        if top:
            timed, failed_timing_run = time_launches(session, program, user_options, ncu is not None)
            plan = plan_top_launches(timed, top, kernel, launch_cap)
            options = ncu_options.build_top_options(user_options, plan, launch_cap)
            session.report_progress(f"Run 2 of 2: profiling the top {len(plan.signatures)} kernels")
        else:
            options = ncu_options.build_sample_options(user_options, kernel, launch_cap)
            # The arguments may hold secrets, and this line goes to CI logs.
            session.report_progress(f"Profiling {sanitize_text(name)} under ncu")
        run = session.run(program, options, stem)
        if failed_timing_run and not run.failure:  # the shares cover only a part of the program
            run = replace(failed_timing_run, report=run.report)
        return raise_if_failed(*finish_run(session, run, stem, options, plan))
