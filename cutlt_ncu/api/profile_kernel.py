"""Profile a bundled kernel: one verified launch under ncu or, with no GPU, its compiled code."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path

import cutlt_kernels
from cutlt_ncu.api.profile_result import finish_run, raise_if_failed
from cutlt_ncu.bundle.requests import CaseRequest
from cutlt_ncu.collect.ncu_options import NcuOptions, build_profiler_range_options
from cutlt_ncu.collect.ncu_run import NcuSession, NoLaunchesError, ProgramError
from cutlt_ncu.collect.run_files import reserve_stem
from cutlt_ncu.errors import CutltError, HostError, InputError
from cutlt_ncu.harness.profile_target import get_verification, launch_in_profiler_range, prepare_profiled_run
from cutlt_ncu.harness.verify import VerificationResult
from cutlt_ncu.model import Analysis, Message
from cutlt_ncu.process.worker import prepare_batch
from cutlt_ncu.static.bundled import inspect_bundled, merge_compile_facts
from cutlt_ncu.static.inspection import InspectionOptions
from cutlt_ncu.text import sanitize_text


def resolve_kernel(name: str, variant: str | None, shape: str | None, dtype: str | None) -> CaseRequest:
    """Validate the request and fill in its defaults. An unknown `name` may be meant as a program."""
    try:
        return CaseRequest(name, variant, shape, dtype).resolve_defaults()
    except InputError as error:
        if name in cutlt_kernels.list_kernel_names():
            raise
        if name.endswith(".cu"):
            raise InputError(
                "A CUDA file must be built first, with `nvcc -O3 -lineinfo`.\n"
                "Then run `cutlt-ncu profile -- ./PROGRAM`."
            ) from error
        program = "python " * name.endswith(".py") + sanitize_text(shlex.quote(name))
        raise InputError(f"{error}\nFor a program, run `cutlt-ncu profile -- {program}`.") from error


def inspect_without_gpu(request: CaseRequest, timeout_seconds: float | None) -> Analysis:
    options = InspectionOptions(timeout_seconds=timeout_seconds) if timeout_seconds else None
    analysis = inspect_bundled(request.kernel, request.variant, request.shape, request.dtype, options=options)
    return replace(analysis, warnings=(Message("profile.no_gpu"), *analysis.warnings))


def profile_kernel(
    session: NcuSession, request: CaseRequest, directory: Path, user_options: NcuOptions
) -> Analysis:
    """Only the child process uses the GPU, which may be in exclusive mode."""
    session.report_progress(f"Compiling, verifying and profiling {request}")
    name = request.kernel if request.variant == "tuned" else f"{request.kernel}-{request.variant}"
    options = build_profiler_range_options(user_options)
    requests = (prepare_profiled_run, (request,)), (get_verification, ()), (launch_in_profiler_range, ())
    with reserve_stem(directory, name) as stem, prepare_batch(*requests) as (command, read_results):
        try:
            run = session.run(command, options, stem)
        except (ProgramError, NoLaunchesError) as error:
            if read_results() and isinstance(error, NoLaunchesError):  # raises the child's error, if any
                raise HostError(
                    "The kernel ran and gave the correct result, but ncu did not profile it.\n"
                    "Support for tile kernels came in 2025.4: check `ncu --version`, and pass --ncu PATH."
                ) from None
            raise
        analysis, failure = finish_run(session, run, stem, options)
        if not (results := read_results()):
            raise failure or HostError(f"ncu wrote a report, but {request} did not run.\nCheck --ncu-arg.")
    verification: VerificationResult = results[0]
    note = Message(
        "profile.verified", request=str(request), config=verification.config, tuned=verification.tuned
    )
    analysis = replace(analysis, notes=(*verification.notes, note, *analysis.notes))
    return _add_compile_facts(raise_if_failed(analysis, failure), verification)


def _add_compile_facts(measured: Analysis, verification: VerificationResult) -> Analysis:
    request, gpu = verification.request, verification.gpu
    try:
        static = inspect_bundled(
            request.kernel,
            request.variant,
            request.shape,
            request.dtype,
            gpu.arch,
            verification.config,
            InspectionOptions(gpu.sm_count),
        )
    except CutltError as error:
        return replace(
            measured, notes=(*measured.notes, Message("profile.no_compile_facts", reason=str(error)))
        )
    return merge_compile_facts(measured, static)
