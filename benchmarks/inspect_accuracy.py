"""Score `inspect` on workloads with known flaws. Needs no GPU.

WORKLOADS has `cuda/`, `triton/` and `cutile/`. Each file is one kernel with a list of fixes, and variant `i`
has fix `b` applied where bit `b` of `i` is set. The targets, for TARGET_CAUSES: a cause is reported for at
least 85% of the variants where it is the only flaw left, and for at most 15% of the fully fixed variants.
Beyond nvcc's own time, a CUDA file takes under a second. Exits with status 1 if a target is missed.

Usage: python benchmarks/inspect_accuracy.py WORKLOADS [--language NAME] [--triton-python PATH] [--cache DIR]
"""

from __future__ import annotations

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import cutlt_ncu
from cutlt_ncu.model import Diagnosis
from cutlt_ncu.toolchain import cuda_tools

TARGET_CAUSES = ("register_spill", "fp64", "narrow_access", "special_functions", "no_tensor_cores")
MIN_DETECTION_RATE, MAX_FALSE_ALARM_RATE, MAX_SECONDS = 0.85, 0.15, 1.0
TRITON_DRIVER = Path(__file__).with_name("triton_variants.py")

VariantInspector = Callable[[int], Diagnosis]


@dataclass(frozen=True)
class WorkloadResult:
    name: str
    causes: list[str]
    detected: list[bool]  # by cause, in the variant where it is the only flaw left
    ruled_out: list[str]  # the causes that are listed as ruled out in that variant
    false_alarms: set[str]  # the findings of the fully fixed variant


def load_cuda(path: Path, cache: Path, seconds: list[float]) -> VariantInspector:
    cubin = cache / f"{path.stem}.cubin"
    if not cubin.exists():
        arguments: list[str | Path] = ["-cubin", "-lineinfo", "-arch=sm_90a", "-o", cubin, path]
        if (result := cuda_tools.run_nvcc(arguments, cache, 600)).exit_status:
            sys.exit(result.stderr)
    start = sum(os.times()[2:4])  # the CPU time of child processes
    subprocess.run([sys.executable, "-m", "cutlt_ncu", "inspect", cubin], check=True, capture_output=True)
    seconds.append(sum(os.times()[2:4]) - start)
    variants = {}
    for kernel in cutlt_ncu.inspect(cubin).kernels:
        if flags := re.findall(r"\b(true|false)\b", kernel.signature or ""):
            variants[sum((flag == "true") << bit for bit, flag in enumerate(flags))] = kernel
    return variants.__getitem__


def load_triton(path: Path, cache: Path, python: str) -> VariantInspector:
    environment = os.environ | {"TRITON_CACHE_DIR": str(cache / "triton")}
    output = subprocess.check_output([python, TRITON_DRIVER, path], env=environment, text=True)
    entries = re.findall(r"^entry (.*)$", output, re.MULTILINE)
    return lambda index: cutlt_ncu.inspect(entries[index]).kernels[0]


def load_cutile(path: Path) -> VariantInspector:
    sys.path.insert(0, str(path.parent))
    lab, module = importlib.import_module("cutile_lab"), importlib.import_module(path.stem)
    arrays = {}
    for name, array in module.ARRAYS.items():
        arrays[name] = array.create_view(lab.numpy.empty(array.storage_shape, array.dtype))

    def inspect_variant(index: int) -> Diagnosis:
        config = lab.list_configs(module)[index]
        kernel, args = lab.apply_hints(module, config), lab.bind_arguments(module, config, arrays)
        return cutlt_ncu.inspect(kernel, args=args, grid=config["grid"], fixes=False).kernels[0]

    return inspect_variant


def score_workload(path: Path, inspect_variant: VariantInspector) -> WorkloadResult:
    causes = re.findall(r'(?:^ +\{|_fix\(\s*)"(\w+)",\s+"', path.read_text(), re.MULTILINE)
    fixed = (1 << len(causes)) - 1
    flawed = [(cause, inspect_variant(fixed ^ 1 << bit)) for bit, cause in enumerate(causes)]
    detected = [bool(kernel.finding(cause)) for cause, kernel in flawed]
    ruled_out = [cause for cause, kernel in flawed if cause in (kernel.ruled_out or ())]
    false_alarms = {finding.cause for finding in inspect_variant(fixed).findings}
    result = WorkloadResult(f"{path.parent.name}/{path.stem}", causes, detected, ruled_out, false_alarms)
    missed = [cause for cause, found in zip(causes, detected, strict=True) if not found]
    print(f"{result.name}: missed {missed}; when fully fixed, reported {sorted(false_alarms)}", flush=True)
    return result


def print_rates(title: str, results: list[WorkloadResult]) -> bool:
    """Return whether the targets are met."""
    print(
        f"\n| {title} | Only flaw left | Fully fixed | Fully fixed, of those that had it |\n|---|--:|--:|--:|"
    )
    is_met = True
    other_causes = {cause for result in results for cause in (*result.causes, *result.false_alarms)}
    for cause in (*TARGET_CAUSES, *sorted(other_causes - set(TARGET_CAUSES))):
        found = [
            hit for r in results for name, hit in zip(r.causes, r.detected, strict=True) if name == cause
        ]
        alarms = [cause in result.false_alarms for result in results]
        own_alarms = [cause in result.false_alarms for result in results if cause in result.causes]
        print(f"| `{cause}` |", *(f"{sum(items)}/{len(items)} |" for items in (found, alarms, own_alarms)))
        if cause in TARGET_CAUSES:
            is_met &= sum(found) >= MIN_DETECTION_RATE * len(found)
            is_met &= sum(alarms) <= MAX_FALSE_ALARM_RATE * len(alarms)
    wrong = [f"{result.name} `{cause}`" for result in results for cause in result.ruled_out]
    flaw_count = sum(len(result.causes) for result in results)
    print(f"\nListed as ruled out: {len(wrong)} of {flaw_count} flaws.", ", ".join(wrong))
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--language", action="append", choices=("cuda", "triton", "cutile"))
    parser.add_argument("--triton-python", default=".tools/triton/bin/python", help="has Triton")
    parser.add_argument("--cache", type=Path, help="keeps compiled code between runs")
    options = parser.parse_args()
    seconds: list[float] = []
    results: dict[str, list[WorkloadResult]] = {}
    with tempfile.TemporaryDirectory() as directory:
        cache = (options.cache or Path(directory)).resolve()
        cache.mkdir(parents=True, exist_ok=True)
        loaders: dict[str, Callable[[Path], VariantInspector]] = {
            "cuda": lambda path: load_cuda(path, cache, seconds),
            "triton": lambda path: load_triton(path, cache, options.triton_python),
            "cutile": load_cutile,
        }
        for language in options.language or loaders:
            paths = sorted((options.workloads / language).glob("*.cu" if language == "cuda" else "*.py"))
            if not paths:
                parser.error(f"{options.workloads / language} has no workloads")
            results[language] = [
                score_workload(path, loaders[language](path))
                for path in paths
                if not path.stem.endswith("_lab")
            ]
    if len(results) > 1:
        results["all"] = [result for group in results.values() for result in group]
    *_, is_met = (print_rates(language, group) for language, group in results.items())
    if seconds:
        print(f"\nCPU seconds per cubin: median {median(seconds):.2f}, maximum {max(seconds):.2f}")
    return 0 if is_met and max(seconds, default=0) < MAX_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
