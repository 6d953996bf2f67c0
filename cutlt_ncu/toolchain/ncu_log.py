"""Explain the failure of an ncu run, from its log."""

from __future__ import annotations

import re

from cutlt_ncu.text import format_code_span

_PERMISSION_ERROR = r"ERR_NVGPUCTRPERM|permission to access NVIDIA GPU Performance Counters"
# The first match wins, since ncu logs a root cause before its consequences.
_FAILURES = {
    _PERMISSION_ERROR: (
        "ncu has no permission to read the GPU's performance counters (ERR_NVGPUCTRPERM).\n"
        "Run as root, or put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d and "
        "reboot. In a container, root is not enough: start it with `--cap-add SYS_ADMIN`. "
        "On Windows and WSL, allow the counters in the NVIDIA Control Panel's developer settings. "
        "`cutlt-ncu trace -- PROGRAM` times each kernel, and needs no counter permission."
    ),
    r"driver is not compatible with Nsight Compute|driver version is (?:too old|insufficient)": (
        "The CUDA driver is not compatible with this version of ncu.\n"
        "Use the ncu of the CUDA version that `nvidia-smi` shows (`--ncu PATH`), or update the driver."
    ),
    r"failed to connect to the CUDA driver|Driver could not be loaded|no CUDA-capable device": (
        "ncu found no GPU: it could not connect to the CUDA driver.\n"
        "Run where `nvidia-smi` lists a GPU (in a container, with `--gpus all`), and keep CUDA's `stubs` "
        "directory off LD_LIBRARY_PATH. Reports made elsewhere can be analyzed here."
    ),
    r"driver resource was unavailable|ResourceUnavailable": (
        "Another tool holds the GPU's performance counters.\n"
        "Stop other profilers, pause DCGM with `dcgmi profile --pause`, and run again."
    ),
    r"Unknown Error on device": (
        "ncu could not start profiling on the GPU (Unknown Error on device).\n"
        "Usual causes are a driver and an ncu of different CUDA versions, counters that are locked (WSL, "
        "cloud GPUs) and DCGM holding them. Run `cutlt-ncu doctor`, then try the ncu that matches the driver."
    ),
    r"not supported on the specific SKU": (
        "This GPU's SKU does not allow profiling, so a newer ncu will not help.\n"
        "Profile on another GPU, or use `cutlt-ncu inspect`, which needs none."
    ),
    r"No metrics to collect found in sections": (
        "ncu found no metrics to collect: the section set or section does not exist.\n"
        "Use `--set full`; `ncu --list-sets` prints the names."
    ),
    r"Profiling is not supported on|ERR_NVGPU\b": (
        "This ncu does not support this GPU.\n"
        "A new GPU needs a newer ncu; Pascal needs ncu 2019.5, and a virtual GPU needs profiling "
        "enabled by its host."
    ),
    r"(?:Failed|Unable) to (?:open|create|acquire).{0,40}lock|InterprocessLockFailed": (
        "ncu could not acquire its lock file, which another user's run left in the temporary directory.\n"
        "Set TMPDIR to a directory of your own, and run again."
    ),
    r"Failed to access the following \d* ?metrics": (
        "ncu could not access some metrics, as on a MIG instance whose GPU instance is shared.\n"
        "Profile on a whole GPU, or on a MIG GPU instance with a single compute instance."
    ),
    r"(?:[Cc]annot|Failed to) (?:lock|set).{0,20}clock": (
        "ncu could not lock the GPU's clocks, as on a MIG slice or a shared GPU.\n"
        "Pass `--clock-control none`."
    ),
    r"(?:Failed to|Unable to|Could not) find metric|==ERROR==.{0,100}did not match any section": (
        "A requested metric or section does not exist on this GPU.\n"
        "Use `--set full`, or check the name with `ncu --query-metrics` or `ncu --list-sections`."
    ),
    r"==ERROR==.{0,200}(?:[Oo]ut ?[Oo]f ?[Mm]emory|(?:save|allocate).{0,30}memory|ContextSaveFailed)": (
        "ncu ran out of memory while saving the GPU's state for replay.\n"
        "Profile a smaller problem, or pass `--replay-mode application`."
    ),
    r"==ERROR==.{0,300}(?:does not exist or is not an executable|Failed to launch the target)": (
        "ncu could not start the program: it does not exist or is not executable.\n"
        "Check its path; start a script through its interpreter, as in `python script.py`."
    ),
    r"==ERROR== LaunchFailed": (
        "A kernel failed while ncu ran it (LaunchFailed), so its metrics are missing.\n"
        "Check the program with `compute-sanitizer`. If it is correct, kernel replay may be the cause: "
        "pass `--replay-mode application`."
    ),
    r"\b(?:ModuleNotFoundError|ImportError): ": (
        "The profiled Python program could not import a module, so it probably ran outside its environment.\n"
        'Pass the interpreter\'s full path. Under sudo, keep the environment: `sudo -E env PATH="$PATH" ...`.'
    ),
}
_EMPTY_RUNS = {
    "kernels": "No kernels were profiled: the program launched none, or none passed the filters.\n"
    "Check the kernel name filter and the launch counts. If a child process launches them, pass "
    "`--target-processes all`.",
    "ranges": "No ranges were profiled: range replay was requested, and the program marked no range.\n"
    "Remove `--replay-mode range`, or mark one with cudaProfilerStart/Stop or NVTX.",
}
_ANY_FAILURE = re.compile(
    rf"==ERROR==|==WARNING== No (?:(?:kernels|ranges) were profiled|metrics to)|{_PERMISSION_ERROR}"
)
_EXIT = re.compile(r"application returned an error code \((-?\d{1,12})\)")
_EXCEPTION = re.compile(r"^[\w.]{0,80}(?:Error|Exception): .*", re.MULTILINE)
_LAUNCH = re.compile(r'==PROF== Profiling "([^"\n]*)"')


def explain_failure(text: str) -> str | None:
    """Return the cause of the failure in an ncu log and, on the next line, its fix; None if it has none."""
    # Without a failure, a match is the program's own output, such as a handled ImportError.
    if _ANY_FAILURE.search(text):
        for pattern, explanation in _FAILURES.items():
            if re.search(pattern, text):
                return explanation
    empty_run = re.search(r"No (kernels|ranges) were profiled", text)
    if status := _EXIT.search(text):
        exceptions = _EXCEPTION.findall(text)
        return (
            f"The profiled program failed with exit code {status[1]}"
            + (f" ({format_code_span(exceptions[-1])})" if exceptions else "")
            + (", and no kernels were profiled" if empty_run else "")
            + ".\nRun it without ncu and fix its error first."
        )
    if empty_run and re.search(r"==WARNING==.*NVTX", text):
        return (
            "No kernels were profiled: none was launched in a range that matches the NVTX filter.\n"
            "A push/pop range is written `NAME/` and covers only its own thread, and PyTorch's autograd runs "
            "on another. Use a start/end range, written `NAME`, or filter by kernel name."
        )
    if empty_run:
        return _EMPTY_RUNS[empty_run[1]]
    launches = _LAUNCH.findall(text)
    if launches and "nccl" in launches[-1].lower() and "==PROF== Disconnected" not in text:
        return (
            "ncu stopped in an NCCL kernel, which hangs under replay as it waits for the other ranks.\n"
            "Exclude those kernels with `-k 'regex:^(?!nccl)'`."
        )
    if error := re.search(r"==ERROR== (.*\S)", text):
        return (
            f"ncu failed: {format_code_span(error[1], 200)}.\nRun `cutlt-ncu doctor` to check this machine."
        )
    return None


def explain_missing_metrics(text: str) -> str | None:
    """Return why an ncu log has no metrics, and the next step; None if `text` is not an ncu log."""
    if saved := re.findall(r"==PROF== Report: (.*\S)", text):
        return f"ncu saved the report to {format_code_span(saved[-1], 300)}.\nAnalyze that file."
    if failure := explain_failure(text):
        return failure
    if "==PROF==" not in text:
        return None
    if "==PROF== Disconnected" not in text:
        return (
            f"The log is truncated after {len(_LAUNCH.findall(text))} launches, before ncu printed results.\n"
            "Let it finish, or use `cutlt-ncu profile -- PROGRAM`, which profiles each kernel a few times."
        )
    return "The run finished, but its log has no results.\nRun ncu with `-o NAME`, and analyze that report."
