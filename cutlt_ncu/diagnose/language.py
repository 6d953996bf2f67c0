"""Which language a kernel was written in, which decides the advice that its author can use."""

from __future__ import annotations

import re

from cutlt_ncu.model import Language, Launch, cutile_name
from cutlt_ncu.model.analysis import PythonDsl

# Matched at the start of the qualified name, so that a user's kernel may take these types as arguments.
_LIBRARY = re.compile(
    r"""(?:void\ )?(?:std::enable_if<.*?>::type\ )?(?:
        (?:at|at_cuda_detail|native|c10|cub|thrust|cutlass\w*|cudnn\w*|cublas\w*|cusparse\w*|cusolver\w*|internal
          |flash|pytorch_flash|Eigen|tensorflow|nvinfer1|CUB_\w+|THRUST_\w+)::
      | (?:maxwell|pascal|volta|turing|ampere|hopper|blackwell)_\w*(?:gemm|cudnn|conv)
      | sm\d+_xmma | nvjet_ | cutlass_?\d | cudnn_ | cublas | cupy_ | nccl | fmha_cutlass | magma_
      | gemv(?:2[NT]|x|NSP)_kernel | gemm(?:k1|SN_[NT]N)_kernel | splitKreduce_kernel | \w+_fft\w*<\(unsigned
      | Kernel2?<cutlass | Kernel2$ | Device(?:Reduce|Scan|RadixSort|Select)\w*Kernel
      | (?:vectorized_|unrolled_|distribution_|index_)elementwise_kernel
    )""",
    re.VERBOSE,
)
_TRITON = re.compile(r"triton_|\w+_0d?1d?2")  # Inductor's names; older Tritons number the arguments
_PRIVATE_PYTHON_NAME = re.compile(r"_[a-z]\w*")  # C++ reserves these in the global namespace
_TRITON_BLOCKS = {(32 << exponent, 1, 1) for exponent in range(6)}


def detect_python_dsl(signature: str) -> PythonDsl | None:
    """Numba and CuTe DSL have CUDA's thread model, so their language is `cuda`."""
    if "kernel_cutlass" in signature:
        return "cute"
    return "numba" if "cudapy" in signature or "numba" in signature else None


def detect_language(launch: Launch) -> Language:
    if launch.metrics.get("tile_kernel") or cutile_name.decode_cutile_name(launch.name):
        return "cutile"
    if _LIBRARY.match(launch.signature[:500]):
        return "library"
    in_python = any(location.file.endswith(".py") for location in launch.hotspots.values())
    if _TRITON.match(launch.name[:500]) or (in_python and not detect_python_dsl(launch.signature)):
        return "triton"
    # Triton emits no parameter list and no static shared memory, and launches 2ⁿ warps along x.
    has_triton_launch = launch.block in _TRITON_BLOCKS and not launch.metrics.get("static_shared")
    is_private_name = _PRIVATE_PYTHON_NAME.fullmatch(launch.signature) and not launch.hotspots
    return "triton" if has_triton_launch and is_private_name else "cuda"
