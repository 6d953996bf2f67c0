#!/usr/bin/env python3
"""Pack what a GPU host with no network needs to run this checkout: cuTile and its compiler.

The host provides a driver, a CUDA toolkit with ncu and nvdisasm, Python 3.12 or later, CuPy, and the other
packages of pyproject.toml. Run this in the project's environment; it packs the versions installed there.
Then, on the host:

    tar -xf dist/offline/cutile.tar.xz && . build/offline/env.sh
    python benchmarks/validate_gpu.py
"""

from __future__ import annotations

import argparse
import lzma
import platform
import shutil
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from cutlt_ncu.errors import CutltError, HostError
from cutlt_ncu.process.runner import run_command
from cutlt_ncu.toolchain import cuda_tools
from cutlt_ncu.toolchain.ncu import require_ncu

# A toolkit's own ptxas and libnvvm do not work with another release's tileiras.
COMPILER = (
    "bin/tileiras",
    "bin/ptxas",
    "lib/libnvvm.so.4",
    "bin/tileirdisasm",
    "bin/cuobjdump",
)
PACKAGES = ("cuda-tile", "tensor-layouts")
MIB = 2**20

ENV_SCRIPT = """\
# Source this in the checkout's root, where the archive was unpacked.
unset CUDA_HOME CUDA_PATH CUDA_ROOT  # tileiras would load that toolkit's libraries
export PATH="$PWD/build/offline/compiler/bin:$PWD/build/offline/ncu:$PATH"
export PYTHONPATH="$PWD:$PWD/kernels:$PWD/build/offline/python${PYTHONPATH:+:$PYTHONPATH}"

# ncu ships the module that reads its reports.
cutlt_ncu_home=$(python3 -c '
from cutlt_ncu.toolchain.ncu import require_ncu
installation = require_ncu().resolve().parent
candidates = [installation, *sorted(installation.parent.glob("nsight-compute*"), reverse=True)]
print(next(str(h) for h in candidates if (h / "extras/python").is_dir()))' 2>/dev/null) &&
    PYTHONPATH="$PYTHONPATH:$cutlt_ncu_home/extras/python" ||
    echo "Found no ncu with extras/python, so reports can be read only as CSV." >&2
"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("dist/offline"), help="default: %(default)s")
    parser.add_argument("--python", default="3.12", help="the host's Python version; default: %(default)s")
    parser.add_argument("--ncu", type=Path, help="also pack this ncu, as an archive of its own")
    parser.add_argument("--fast", action="store_true", help="compress quickly, into a larger file")
    parser.add_argument(
        "--limit",
        type=float,
        default=58,
        metavar="MIB",
        help="fail above this size; default: 58, which leaves 6 MiB of a 64 MiB upload for the checkout",
    )
    options = parser.parse_args()
    try:
        archives = {"ncu": list_ncu_files(require_ncu(options.ncu))} if options.ncu else {}
        with tempfile.TemporaryDirectory() as staging:
            archives["cutile"] = stage_cutile_files(Path(staging), options.python)
            sizes = [
                write_archive(options.out / f"{name}.tar.xz", files, options.fast)
                for name, files in archives.items()
            ]
    except (CutltError, OSError) as error:
        sys.exit(f"Error: {error}")
    if max(sizes) > options.limit * MIB:
        sys.exit(f"Error: an archive is over {options.limit:g} MiB. Drop --fast, or raise --limit.")


def stage_cutile_files(staging: Path, python: str) -> dict[str, Path]:
    tileiras = cuda_tools.find_tool("tileiras")
    if tileiras is None:
        raise HostError("tileiras is not installed. Run this in the project's environment.")
    installation = Path(tileiras).parent.parent
    installer = [uv, "pip"] if (uv := shutil.which("uv")) else [sys.executable, "-m", "pip"]
    tags = [f"manylinux{glibc}_{platform.machine()}" for glibc in ("_2_28", "_2_27", "_2_17", "2014")]
    target = ["--python-version", python, "--only-binary", ":all:", "--target", str(staging / "python")]
    target += [] if uv else ["--no-compile", *(f"--platform={tag}" for tag in tags)]
    pinned = [f"{name}=={version(name)}" for name in PACKAGES]
    result = run_command([*installer, "install", "--quiet", "--no-deps", *target, *pinned])
    if result.exit_status:
        raise HostError(f"Could not download {', '.join(pinned)} for Python {python}.\n{result.stderr}")
    (staging / "env.sh").write_text(ENV_SCRIPT)
    return {
        **{f"compiler/{name}": (installation / name).resolve(strict=True) for name in COMPILER},
        **{name: staging / name for name in ("python", "env.sh")},
    }


def list_ncu_files(ncu: Path) -> dict[str, Path]:
    """The command line without the GUI. NVIDIA's licence covers your own hosts, not redistribution."""
    installation = ncu.resolve().parent
    if not (installation / "sections").is_dir():
        raise HostError(
            f"{installation} is not a Nsight Compute directory. Give --ncu the one that holds `sections`."
        )
    native = "*glibc*-x64" if platform.machine() == "x86_64" else "*-a64"
    parts = [
        installation / "ncu",
        installation / "sections",
        installation / "extras/python",
        *installation.glob(f"target/{native}"),
    ]
    return {f"ncu/{part.relative_to(installation)}": part for part in parts}


def write_archive(archive: Path, files: dict[str, Path], fast: bool) -> int:
    """The compiler's three programs share much code, which only a dictionary of their size deduplicates."""
    compression = {"preset": 0} if fast else {"preset": 9 | lzma.PRESET_EXTREME, "dict_size": 256 * MIB}
    filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, **compression}]
    print(f"Packing {archive}" + ("" if fast else "; this takes minutes"), file=sys.stderr)
    archive.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = archive.with_suffix(".part")
    with (
        lzma.open(temporary_path, "wb", filters=filters) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        for name, path in files.items():
            tar.add(path, f"build/offline/{name}")
    size = temporary_path.replace(archive).stat().st_size
    print(f"{archive}: {size / MIB:.1f} MiB")
    return size


if __name__ == "__main__":
    main()
