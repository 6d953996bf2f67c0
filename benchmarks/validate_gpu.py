#!/usr/bin/env python3
"""Validate the product on a GPU host, in resumable steps, most valuable first.

\b
  smoke      `profile matmul` and its naive variant
  tests      the GPU tests
  apps       `profile` and `profile --top` on each program in WORKLOADS/apps
  workloads  the times and an ncu report of each workload in WORKLOADS/{cuda,triton,cutile}
  targets    the bundled kernels' speed and diagnosis targets

It stops within --budget seconds. Run it again with the same --out to resume. The directory gets
results.json, summary.md, logs/ and reports/.

Exit status: 0 everything passed; 1 a step failed or a target was missed; 4 steps remain.
"""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from kernel_targets import iter_targets

from cutlt_ncu.bundle.requests import CaseRequest, find_kernels
from cutlt_ncu.errors import CutltError, HostError, InputError
from cutlt_ncu.files import write_atomically
from cutlt_ncu.process.runner import run_command
from cutlt_ncu.text import format_code_span
from cutlt_ncu.toolchain.ncu import require_ncu

ROOT = Path(__file__).resolve().parent.parent
STAGES = ("smoke", "tests", "apps", "workloads", "targets")
STEP_TIMEOUT_SECONDS = 300
CLI = (sys.executable, "-m", "cutlt_ncu")
_NCU_OPTIONS = ("--set=full", "--import-source=yes", "--clock-control=none", "--profile-from-start=off", "-f")
_MET_LABELS = {True: "yes", False: "**no**", None: "–"}

Command = Sequence[str | Path]
Results = dict[str, dict[str, Any]]  # by step name


@dataclass(frozen=True)
class Step:
    """Commands that run in order. JSON that one of them prints is kept as the step's answer."""

    name: str
    commands: tuple[Command, ...]
    # A program that crashes on purpose makes `profile` exit with 3, after printing its answer.
    allows_program_failure: bool = False
    required_output: str = ""  # pytest also exits with 0 when it skips every test


@dataclass(frozen=True)
class StepPlanner:
    ncu: Path
    output_directory: Path
    workloads: Path | None

    def iter_smoke_steps(self) -> Iterator[Step]:
        for variant in ("tuned", "naive"):
            yield self._build_case_step("profile", CaseRequest("matmul", variant).resolve_defaults())

    def iter_tests_steps(self) -> Iterator[Step]:
        for path in sorted(ROOT.glob("tests/**/test_*gpu.py")):
            command = (sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-n", "auto", "--dist=load", path)
            yield Step(f"tests {path.relative_to(ROOT)}", (command,), required_output=" passed")

    def iter_apps_steps(self) -> Iterator[Step]:
        for path in self._list_workloads("apps/*.py"):
            for options in (("--top=3",), ("--max-launches=16",)):
                command = (*self._build_profile_command(), *options, "--", sys.executable, path)
                yield Step(f"app {path.stem} {options[0]}", (command,), allows_program_failure=True)

    def iter_workloads_steps(self) -> Iterator[Step]:
        for path in self._list_workloads("cuda/*.cu", "triton/*.py", "cutile/*.py"):
            stem = self.output_directory / "reports" / f"{path.parent.name}-{path.stem}"
            program: Command = (sys.executable, path)
            build: list[Command] = []
            if path.suffix == ".cu":
                program = (self.output_directory / "logs" / stem.name,)
                build = [("nvcc", "-O3", "-std=c++17", "-lineinfo", "-arch=native", path, "-o", *program)]
            record = (self.ncu, *_NCU_OPTIONS, "-o", stem, *program, "profile")
            yield Step(f"workload {stem.name}", (*build, (*program, "time"), record))

    def iter_targets_steps(self) -> Iterator[Step]:
        measurements = [
            item for target in iter_targets(find_kernels([])) for item in target.list_measurements()
        ]
        for command, request in sorted(measurements, key=lambda item: item[0]):
            yield self._build_case_step(command, request)

    def _build_case_step(self, command: str, request: CaseRequest) -> Step:
        prefix = self._build_profile_command() if command == "profile" else (*CLI, command, "--format=json")
        options = [f"--{name}={getattr(request, name)}" for name in ("variant", "shape", "dtype")]
        return Step(f"{command} {request}", ((*prefix, request.kernel, *options),))

    def _build_profile_command(self) -> Command:
        reports = self.output_directory / "reports"
        return *CLI, "profile", "--format=json", "--ncu", self.ncu, "--out-dir", reports

    def _list_workloads(self, *patterns: str) -> list[Path]:
        if not self.workloads:
            return []
        paths = [path for pattern in patterns for path in sorted(self.workloads.glob(pattern))]
        return [path for path in paths if not path.stem.endswith("_lab")]  # those are the shared runners


def run_step(step: Step, log_path: Path, timeout_seconds: float) -> dict[str, Any]:
    start_time, answer, error, log = time.monotonic(), None, None, ""
    for command in step.commands:
        try:
            result = run_command(command, timeout_seconds=start_time + timeout_seconds - time.monotonic())
        except HostError as failure:
            error = str(failure)
            break
        log += result.stdout + result.stderr
        if result.stdout.startswith("{"):
            answer = json.loads(result.stdout)
        if result.timed_out:
            error = f"Timed out after {timeout_seconds:.0f} s."
        elif result.exit_status and not (step.allows_program_failure and answer):
            output = result.stderr.strip() or result.stdout.strip()
            error = output.rpartition("Error: ")[2][-300:] or "Failed."
        elif step.required_output not in result.stdout:
            error = f"The output lacks {step.required_output!r}: {result.stdout[-200:]}"
        if error:
            break
    log_path.write_text(log)
    return {"answer": answer, "error": error, "seconds": round(time.monotonic() - start_time, 1)}


def load_results(path: Path, retry: bool) -> Results:
    try:
        steps: Results = json.loads(path.read_bytes())["steps"] if path.exists() else {}
        return {name: result for name, result in steps.items() if not (retry and result["error"])}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a results file of this script ({error}). Choose another --out."
        ) from error


def summarize_results(steps: Sequence[Step], results: Results, with_targets: bool) -> tuple[str, int]:
    """Return the Markdown summary and the exit status."""
    finished = {step.name: results[step.name] for step in steps if step.name in results}
    failures = [
        f"- {name}: {format_code_span(r['error'], 300)}" for name, r in finished.items() if r["error"]
    ]
    remaining_count = len(steps) - len(finished)
    lines = [
        f"{len(finished) - len(failures)} steps passed, {len(failures)} failed, {remaining_count} remain.",
        "",
    ]
    lines += failures
    missed = False
    if with_targets:
        answers = {name: result["answer"] for name, result in results.items()}
        lines += ["", "| Case | Target | Measured | Met |", "|---|---|---|---|"]
        for target in iter_targets(find_kernels([])):
            description, measured, met = target.evaluate(answers)
            missed |= met is False
            lines.append(f"| {target.request} | {description} | {measured} | {_MET_LABELS[met]} |")
    return "\n".join(lines) + "\n", 4 if remaining_count else int(bool(failures) or missed)


@click.command(help=__doc__)
@click.argument("stages", nargs=-1, type=click.Choice(STAGES))
@click.option("--workloads", type=click.Path(exists=True, file_okay=False, path_type=Path), help="See above.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="build/validation", show_default=True
)
@click.option("--only", metavar="REGEX", default="", help="Only the steps whose name matches.")
@click.option("--budget", type=click.FloatRange(0), default=520, show_default=True, help="In seconds.")
@click.option("--ncu", type=click.Path(exists=True, path_type=Path), help="The ncu to use.")
@click.option("--retry", is_flag=True, help="Repeat the failed steps.")
def main(
    stages: Sequence[str],
    workloads: Path | None,
    out: Path,
    only: str,
    budget: float,
    ncu: Path | None,
    retry: bool,
) -> None:
    deadline, stages = time.monotonic() + budget, stages or STAGES
    try:
        planner = StepPlanner(require_ncu(ncu), out.absolute(), workloads)
        planned = {step.name: step for stage in stages for step in getattr(planner, f"iter_{stage}_steps")()}
        steps = [step for name, step in planned.items() if re.search(only, name)]
        results = load_results(out / "results.json", retry)
        for directory in ("logs", "reports"):
            (out / directory).mkdir(parents=True, exist_ok=True)
        for step in steps:
            timeout_seconds = min(STEP_TIMEOUT_SECONDS, deadline - time.monotonic())
            if step.name in results or timeout_seconds <= 0:
                continue
            result = run_step(step, out / "logs" / (re.sub(r"\W+", "_", step.name) + ".log"), timeout_seconds)
            click.echo(
                f"{step.name}: {'failed' if result['error'] else 'passed'} in {result['seconds']} s", err=True
            )
            if not result["error"] or time.monotonic() < deadline:  # else the budget ended it, and it remains
                results[step.name] = result
                write_atomically(out / "results.json", json.dumps({"schema": 1, "steps": results}, indent=1))
        summary, exit_status = summarize_results(steps, results, "targets" in stages)
        write_atomically(out / "summary.md", summary)
    except CutltError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
    click.echo(summary)
    sys.exit(exit_status)


if __name__ == "__main__":
    main()
