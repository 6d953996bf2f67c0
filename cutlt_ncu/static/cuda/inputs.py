"""Turn a CUDA source file, a binary or a library into cubins, and diagnose the selected kernels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.hardware.architectures import DEFAULT_ARCHITECTURE
from cutlt_ncu.model import Analysis, Diagnosis, Message
from cutlt_ncu.model.kernel_name import extract_function_name
from cutlt_ncu.sass.cubin import is_cubin, list_kernel_symbols, read_device_code_size
from cutlt_ncu.static.cuda.diagnosis import diagnose_cubin
from cutlt_ncu.static.cuda.memory_rules import PaddingFinder
from cutlt_ncu.toolchain import cuda_tools

MAX_KERNEL_COUNT = 200
_MAX_UNFILTERED_CUBIN_COUNT = 40
_MAX_UNFILTERED_BYTES = 32 << 20  # listing the modules of more device code takes seconds
_SOURCE_SUFFIXES = (".cu", ".cuh", ".ptx")
_BINARY_PREFIXES = (b"\x7fELF", b"!<arch>", b"\x50\xed\x55\xba", b"MZ")  # the third is a fatbin's


@dataclass(frozen=True)
class CudaOptions:
    arch: str | None  # None: sm_90, or what a binary contains
    kernel_pattern: re.Pattern[str] | None
    block: Sequence[int] | None
    dynamic_shared_bytes: int
    nvcc_arguments: Sequence[str]
    timeout_seconds: float
    find_padding: PaddingFinder


def inspect_cuda_file(path: Path, options: CudaOptions) -> Analysis:
    try:
        with path.open("rb") as file:
            header = file.read(64)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    notes: list[Message] = []
    with TemporaryDirectory(prefix="cutlt-ncu-") as name:
        if path.suffix in _SOURCE_SUFFIXES:
            cubins = [_compile_source(path, Path(name), options)]
        elif options.nvcc_arguments:
            raise InputError(f"--nvcc-arg is only for a source file, and {path} is not one.")
        elif is_cubin(header):
            cubins = [path.absolute()]
        elif header.startswith(_BINARY_PREFIXES):
            cubins = _extract_cubins(path, Path(name), options, notes)
        else:
            raise InputError(
                f"{path} is not a .cu file, a cubin, or a binary with device code.\n"
                "For a profile, use `cutlt-ncu analyze`."
            )
        kernels = _diagnose_selection(path, cubins, options)
    # The file's own kernels precede those of its headers.
    kernels.sort(key=lambda k: (Path(k.file or path).stem != path.stem, not k.findings, k.signature))
    return Analysis(tuple(replace(k, file=k.file or str(path)) for k in kernels), notes=tuple(notes))


def _diagnose_selection(path: Path, cubins: Sequence[Path], options: CudaOptions) -> list[Diagnosis]:
    # Each translation unit of a binary has its own copy of a template instantiation.
    kernels = {
        item.name: (cubin, item) for cubin in cubins for item in list_kernel_symbols(cubin.read_bytes())
    }
    if not kernels:
        raise InputError(
            f"{path} has no compiled kernel.\nA template needs a launch or an explicit instantiation: "
            "`template __global__ void name<float>(float*);`."
        )
    signatures = {name: cuda_tools.demangle_name(name) for name in kernels}
    pattern = options.kernel_pattern
    selected = [
        name for name in kernels if not pattern or pattern.search(signatures[name]) or name == pattern.pattern
    ]
    if not 0 < len(selected) <= MAX_KERNEL_COUNT:
        names = list(dict.fromkeys(extract_function_name(signatures[name]) for name in selected or kernels))
        problem = f"{path} has {len(kernels):,} kernels"
        if pattern:
            problem += f", and --kernel matches {len(selected) or 'none'}"
        next_step = f"Select at most {MAX_KERNEL_COUNT} with --kernel REGEX. " * bool(selected)
        raise InputError(
            f"{problem}.\n{next_step}Their names include {', '.join(name[:60] for name in names[:8])}."
        )
    return [
        diagnosis
        for cubin in cubins
        if (symbols := [kernels[name][1] for name in selected if kernels[name][0] == cubin])
        for diagnosis in diagnose_cubin(
            cubin,
            options.block,
            symbols=symbols,
            dynamic_shared_bytes=options.dynamic_shared_bytes,
            find_padding=options.find_padding,
        )
    ]


def _compile_source(path: Path, directory: Path, options: CudaOptions) -> Path:
    cubin, arguments = directory / "kernels.cubin", list(options.nvcc_arguments)
    if not any(re.match(r"--?(?:arch|gencode|gpu-architecture|generate-code)\b", item) for item in arguments):
        arch = options.arch or DEFAULT_ARCHITECTURE
        # The `a` targets add instructions such as wgmma.
        arguments.append(f"-arch={arch}{'a' * bool(re.fullmatch(r'sm_(90|1[0-9][0-9])', arch))}")
    if path.suffix == ".cuh":
        arguments += ["-x", "cu"]
    result = cuda_tools.run_nvcc(
        ["-cubin", "-lineinfo", *arguments, "-o", cubin, path.absolute()], directory, options.timeout_seconds
    )
    if result.timed_out:
        raise HostError(f"nvcc did not finish within {options.timeout_seconds:g} s.\nRaise --timeout.")
    if result.exit_status or not cubin.exists():
        raise _describe_compile_error(path, result.stderr + result.stdout)
    return cubin


def _describe_compile_error(path: Path, output: str) -> InputError | HostError:
    if re.search(r"\b(?:gcc|g\+\+|cc1plus)\W.*(?:No such file|not found)|cannot execute .cc1plus", output):
        return HostError(
            "nvcc needs a host C++ compiler, and found none.\nInstall g++, or pass --nvcc-arg=-ccbin=PATH."
        )
    next_step = (
        "Pass include directories, macros and other options with --nvcc-arg, such as --nvcc-arg=-Iinclude."
    )
    if re.search(r"(?:torch|ATen|c10|pybind11)/\S+: No such file|Python\.h: No such file", output):
        next_step = (
            "It needs PyTorch's headers. Inspect the built extension (.so) instead, or pass --nvcc-arg=-IDIR "
            'for each of `torch.utils.cpp_extension.include_paths()` and `sysconfig.get_path("include")`.'
        )
    elif library := re.search(r"\b(cu(?:blas|rand|fft|sparse|solver))\w*\.h: No such file", output):
        next_step = (
            f"It needs the headers of {library[1]}. Put a full CUDA Toolkit's nvcc on PATH, or run "
            f"`pip install --no-deps --target DIR nvidia-{library[1]}` "
            "and pass --nvcc-arg=-IDIR/nvidia/cu13/include."
        )
    elif "unsupported GNU version" in output:
        next_step = "Select a supported host compiler with --nvcc-arg=-ccbin=PATH."
    lines = [line for line in output.splitlines() if line.strip()]
    first = next((index for index, line in enumerate(lines) if re.search(r"\b(?:error|fatal)\b", line)), 0)
    excerpt = "\n".join(f"  {line[:240]}" for line in lines[first : first + 9])
    return InputError(f"nvcc could not compile {path}:\n{excerpt}\n{next_step}")


def _extract_cubins(path: Path, directory: Path, options: CudaOptions, notes: list[Message]) -> list[Path]:
    if not options.kernel_pattern and (size := read_device_code_size(path)) > _MAX_UNFILTERED_BYTES:
        raise InputError(
            f"{path} has {size >> 20:,} MiB of device code.\nSelect kernels with --kernel REGEX."
        )
    listing = cuda_tools.run_tool(
        "cuobjdump", "-lelf", path.absolute(), timeout_seconds=options.timeout_seconds
    )
    numbers = [int(number) for number in re.findall(r"\.sm_(\d+)[af]?\.cubin$", listing.stdout, re.MULTILINE)]
    if not numbers:
        raise InputError(
            f"{path} contains no compiled device code (SASS).\n"
            "Inspect the library or the .cu file that has the kernels. For PTX only, build with -arch=sm_90."
        )
    available = [f"sm_{number}" for number in sorted(set(numbers))]
    default = DEFAULT_ARCHITECTURE if DEFAULT_ARCHITECTURE in available else available[-1]
    arch = (options.arch or default).rstrip("af")
    if arch not in available:
        raise InputError(f"{path} has no code for {arch}.\nPass --arch with one of {', '.join(available)}.")
    if (count := numbers.count(int(arch[3:]))) > _MAX_UNFILTERED_CUBIN_COUNT and not options.kernel_pattern:
        raise InputError(
            f"{path} has {count:,} modules of kernels for {arch}.\nSelect kernels with --kernel REGEX."
        )
    if len(available) > 1 and not options.arch:
        notes.append(Message("cuda.selected_architecture", arch=arch, available=available))
    result = cuda_tools.run_tool(
        "cuobjdump",
        "-xelf",
        f".{arch}",
        path.absolute(),
        working_directory=directory,
        timeout_seconds=options.timeout_seconds,
    )
    if result.exit_status or result.timed_out:
        reason = "it exceeded --timeout" if result.timed_out else result.stderr.strip()[:300]
        raise HostError(f"cuobjdump could not extract the device code of {path}: {reason}")
    return sorted(directory.glob("*.cubin"))
