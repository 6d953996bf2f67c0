"""The answer of `doctor`. It uses no template, because check_env.sh runs before Jinja is installed."""

from cutlt_ncu.doctor.capabilities import HostReport
from cutlt_ncu.doctor.checks import HostCheck
from cutlt_ncu.render.environment import escape_table_cell
from cutlt_ncu.render.formats import Json
from cutlt_ncu.toolchain.installation import format_install_advice

CHECK_TITLES = {
    "package": "Package",
    "gpu": "GPU",
    "driver": "Driver",
    "tile_profiling": "cuTile profiling",
    "mig": "MIG",
    "ncu": "ncu",
    "nsys": "nsys",
    "counters": "Counter permission",
    "compiler": "cuTile compiler",
    "cupy": "CuPy",
    "nvcc": "nvcc",
    "skill": "Agent skill",
}
_CAPABILITY_TITLES = {
    "analyze": "`analyze`, `compare`, `metrics`, `source`, `explain`, `layout`",
    "inspect": "`inspect` on a cuTile or Triton kernel, or a binary",
    "inspect_cuda": "`inspect FILE.cu`",
    "trace": "`trace -- PROGRAM`: a timeline, with no counter permission",
    "profile_program": "`profile -- PROGRAM`",
    "profile_kernel": "`profile KERNEL`, measured",
    "run": "`run`, `tune`, `bench`",
}
_HEADLINES = {
    "not_installed": "cutlt-ncu is not installed yet",
    "complete": "This machine meets every requirement for profiling",
    "programs_only": "This machine can profile programs, but not the bundled cuTile kernels",
    "no_profiling": "This machine can read reports{inspect}, but not profile",
    "profiling_unknown": "This machine can read reports{inspect}, and may profile",
}
_INSTALL = "Run ./install.sh in a checkout of cutlt-ncu."
_INSTALL_NCU = (
    "Install Nsight Compute with the CUDA Toolkit or `conda install -c conda-forge nsight-compute`. "
    "If it is installed, put it on PATH or pass `--ncu PATH`."
)
_CHECK_DRIVER = "Check that `nvidia-smi` lists the GPU. After a driver update, reboot."
# HostCheck.code: (format string of the observation, fix)
_TEXTS: dict[str, tuple[str, str | None]] = {
    "version": ("{version}", None),
    "tool": ("{version} at {path}", None),
    "not_installed": ("no {missing}", _INSTALL),
    "macos": ("not available on macOS", "Use Linux to compile or run kernels."),
    "package": ("cutlt-ncu {cutlt-ncu}, ncu-report {ncu-report}, Python {python}", None),
    "package_missing": ("Python {python}, without {missing}", _INSTALL),
    "gpu": ("{gpus}", None),
    "no_gpu": (
        "no NVIDIA GPU",
        "Profile on a machine with an NVIDIA GPU and its driver (in a container, with `--gpus all`), "
        "and copy the report to this one.",
    ),
    "gpu_unidentified": ("an NVIDIA device", None),
    "gpu_hidden": (
        "{gpus}, not visible to CUDA",
        "Check CUDA_VISIBLE_DEVICES and, on a cluster, that a GPU is allocated to this job.",
    ),
    "gpu_too_old": ("{gpus}", "cuTile kernels need sm_80 or later."),
    "no_driver": ("not loaded", None),
    "no_smi": ("no nvidia-smi", _CHECK_DRIVER),
    "smi_error": ("nvidia-smi: {error}", _CHECK_DRIVER),
    "driver_too_old": ("{version}", "cuTile kernels need driver 580 or later."),
    "driver_unknown": ("no driver to query", None),
    "profiling_driver": ("driver {version}", None),
    "profiling_driver_too_old": (
        "driver {version}",
        "Upgrade the driver: cuTile's documentation requires 580.126.09 for profiling, and ncu's 590.",
    ),
    "mig_disabled": ("not enabled", None),
    "mig_enabled": (
        "enabled on GPU {indices}",
        'On a shared MIG instance, ncu can fail with "Failed to access the following metrics". '
        "If it does, profile on an unshared instance or on a GPU without MIG.",
    ),
    "no_ncu": ("not on PATH or in the default installation directories", _INSTALL_NCU),
    "ncu_not_at_path": ("not at {path}", _INSTALL_NCU),
    "ncu_broken": ("`{path} --version` printed no Nsight Compute version", _INSTALL_NCU),
    "ncu_too_old": (
        "{version} at {path}",
        "NVIDIA supports profiling cuTile kernels from ncu 2025.4. Other kernels work with this version.",
    ),
    "no_nsys": (
        "not on PATH or in Nsight Compute",
        "Only for `trace` and .nsys-rep files: install Nsight Systems, or Nsight Compute, which has nsys.",
    ),
    "counters_unknown": (
        "the driver does not expose RmProfilingAdminOnly",
        "If ncu reports ERR_NVGPUCTRPERM on Windows or WSL, allow access to the GPU performance counters "
        "in the NVIDIA Control Panel's developer settings. Elsewhere, ask the host's administrator.",
    ),
    "counters_unrestricted": ("unrestricted", None),
    "counters_permitted": ("administrators only; this process has the capability", None),
    "counters_denied": (
        "administrators only: expect ERR_NVGPUCTRPERM",
        "Run under `sudo`; in a container root is not enough, so start it with `--cap-add=SYS_ADMIN`. "
        "Or have the host's administrator put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` "
        "in a .conf file in /etc/modprobe.d, rebuild the initramfs and reboot. "
        "`cutlt-ncu trace -- PROGRAM` times every kernel without this permission.",
    ),
    "compiler": ("cuda-tile {cutile}, tileiras {tileiras}", None),
    "compiler_broken": ("{path} fails or is older than 13.4", _INSTALL),
    "no_host_compiler": ("{version} at {path}, but no gcc", "Only to compile CUDA C++: install g++."),
    "skill": ("{directories}", None),
    "no_skill": (
        "not installed",
        "Only for coding agents without the plugin: run `cutlt-ncu skill install`.",
    ),
}


def build_json(report: HostReport) -> Json:
    checks = [
        {
            "name": check.name,
            "status": check.status,
            "found": _format_observation(check),
            "fix": _format_fix(check),
        }
        for check in report.checks
    ]
    return {"checks": checks, "works": {name: entry.works for name, entry in report.capabilities.items()}}


def render_markdown(report: HostReport, show_all: bool = False) -> str:
    inspect = " and inspect kernels" if report.capabilities["inspect"].works else ""
    lines = [f"# {_HEADLINES[report.summary].format(inspect=inspect)}"]
    lines += ["", "| Command | Works here |", "|---|---|"]
    for name, capability in report.capabilities.items():
        answer = {True: "yes", False: "no; see ", None: "unknown; see "}[capability.works]
        titles = ", ".join(CHECK_TITLES[check] for check in capability.blocking_checks)
        lines.append(f"| {_CAPABILITY_TITLES[name]} | {answer}{titles} |")

    lines += ["", "| Check | Status | Found |", "|---|---|---|"]
    titles_by_fix: dict[str, list[str]] = {}
    for check in report.checks:
        title = CHECK_TITLES[check.name]
        lines.append(f"| {title} | {check.status} | {escape_table_cell(_format_observation(check))} |")
        if fix := _format_fix(check):
            titles_by_fix.setdefault(fix, []).append(title)
    if titles_by_fix:
        lines += ["", "## To fix", ""]
        lines += [f"- **{', '.join(titles)}.** {fix}" for fix, titles in titles_by_fix.items()]
    return "\n".join(lines)


def _format_fix(check: HostCheck) -> str | None:
    fix = _TEXTS[check.code][1]
    return format_install_advice(_INSTALL) if fix == _INSTALL else fix


def _format_observation(check: HostCheck) -> str:
    lists = {
        key: ", ".join(map(str, value)) for key, value in check.values.items() if isinstance(value, list)
    }
    return _TEXTS[check.code][0].format_map({**check.values, **lists})
