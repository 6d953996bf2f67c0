"""How a kernel is implemented, beyond what the rules need. The advice omits what is done already."""

from __future__ import annotations

import re
from dataclasses import replace

from cutlt_ncu.diagnose.language import detect_python_dsl
from cutlt_ncu.diagnose.launch_metrics import LaunchMetrics
from cutlt_ncu.model.analysis import CopyMethod, KernelFacts

_INT = r"(?:\([\w ]+\))?(\d+)"  # ncu prints a template argument as `(int)128` or as `128`
_CONSTANT = rf"(?:cute::)?C<{_INT}>"
# Each captures M, N and, if the name has it, K.
_TILE_PATTERNS = (
    rf"GemmShape<{_INT}, ?{_INT}, ?{_INT}>",  # CUTLASS 2: the threadblock's shape comes first
    rf"tuple<{_CONSTANT}, ?{_CONSTANT}, ?{_CONSTANT}>",  # CUTLASS 3: also matches the cluster's shape
    r"(?:tilesize|_)(\d{2,3})x(\d{1,3})x(\d{1,3})(?=_|\b)",  # cuBLAS xmma, cutlass3x
    r"_(\d{2,3})x(\d{1,3})_(\d{1,3})x\d+(?=_|\b)",  # cutlass_80, nvjet: MxN_KxSTAGES
    r"(?:gemm|cudnn)\w*?_(\d{2,3})x(\d{2,3})(?=_|\b)",
)
_STAGE_PATTERNS = (
    rf"MainloopSm\d+\w*<{_INT}",
    rf">, ?{_INT}, ?\([\w:]*SharedMemoryClearOption\)",
    r"_stage(\d+)_",
    r"_stages_\d+x(\d+)",
    r"_\d{2,3}x\d{1,3}_\d{2,3}x(\d+)(?=_|\b)",
)
MAX_CLUSTER_EXTENT = 16


def add_implementation_facts(kernel: LaunchMetrics) -> KernelFacts:
    mix, cluster_size = kernel.mix, kernel.get("cluster_size")
    widths = mix.count_by_width("LDS")
    shared_words = sum(width / 4 * count for width, count in widths.items())
    is_tiled = kernel.kernel_class in ("shared_tiled_product", "register_tiled_product")
    signature = kernel.launch.signature[:4000] if kernel.language == "library" else ""
    return replace(
        kernel.facts,
        copy_method=_detect_copy_method(kernel),
        tile_shape=decode_tile_shape(signature),
        stage_count=decode_stage_count(signature),
        # A square register tile of edge e does e² multiply-adds for 2e operands.
        register_tile_edge=round(2 * mix.count("FFMA") / shared_words) or None
        if is_tiled and shared_words
        else None,
        shared_load_bits=8 * max(widths, key=lambda width: width * widths[width]) if widths else None,
        uses_ldmatrix=mix.count("LDSM") > 0 if mix else None,
        uses_exp=mix.count("MUFU", modifier="EX2") > 0 if mix.has_modifiers else None,
        cluster_size=None if cluster_size is None else max(round(cluster_size), 1),
        python_dsl=detect_python_dsl(kernel.launch.signature),
    )


def _detect_copy_method(kernel: LaunchMetrics) -> CopyMethod | None:
    if kernel.get("tma_loads") or kernel.mix.count("UTMALDG"):
        return "tma"
    if kernel.get("async_copies") or kernel.mix.count("LDGSTS"):
        return "cp.async"
    if kernel.tma:
        return "tma"
    return "registers" if kernel.facts.prefetches else None


def decode_tile_shape(signature: str) -> tuple[int, ...] | None:
    """Return the block's tile, (M, N) or (M, N, K), from a CUTLASS or cuBLAS kernel's name."""
    for pattern in _TILE_PATTERNS if signature else ():
        for match in re.finditer(pattern, signature):
            shape = tuple(map(int, match.groups()))
            if max(shape) > MAX_CLUSTER_EXTENT and min(shape) > 0:
                return shape
    return None


def decode_stage_count(signature: str) -> int | None:
    for pattern in _STAGE_PATTERNS if signature else ():
        if match := re.search(pattern, signature):
            return int(match[1]) or None
    return 2 if "MmaPipelined<" in signature else None
