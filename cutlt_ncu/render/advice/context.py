"""The argument of an advice page's `tailor_fix` macro."""

from __future__ import annotations

import re

from cutlt_ncu.hardware.architectures import ASYNC_COPY_SINCE, find_architecture
from cutlt_ncu.model import Diagnosis, Finding

_APPROXIMATE_CALL = (
    r"\b(?:h2?exp2f?|exp2f?|ex2|__(?:exp|exp10|log|log2|pow|sin|cos|tanh|fdivide)f)\b|\.approx\b|\bAPPROX\b"
)


class FixContext:
    """One finding of a measured kernel. An unknown value is None, or false for a flag."""

    def __init__(self, finding: Finding, kernel: Diagnosis) -> None:
        self.language, self.kernel_class = kernel.language, kernel.kernel_class
        self.facts, self.resources, self.metrics = kernel.facts, kernel.resources, kernel.metrics
        self.block = kernel.block
        # The name of the macro that describes the finding, and its arguments.
        self.symptom, self.arguments = finding.detail.code.partition(".")[2], finding.detail.values
        self._line = (finding.location and finding.location.text) or ""
        self._capability = kernel.compute_capability

        self.is_cuda = kernel.language == "cuda"
        self.is_library = kernel.language == "library"
        # The user instantiates a CUTLASS template, whereas cuBLAS selects a precompiled kernel.
        self.is_cutlass_template = self.is_library and any(
            name in (kernel.signature or "") for name in ("GemmShape<", "CollectiveMma<")
        )
        self.is_tensor = bool(kernel.facts.uses_mma)
        self.is_tiled = self.kernel_class in ("shared_tiled_product", "register_tiled_product")
        self.is_product = (
            self.is_tensor
            or self.is_tiled
            or self.kernel_class == "untiled_product"
            or bool(self.facts.tile_shape)
        )
        self.is_reduction = self.kernel_class in ("row_reduction", "tree_reduction", "matrix_vector")
        self.tile = "×".join(map(str, kernel.facts.tile_shape or ()))
        self.copy_name = {"tma": "TMA", "cp.async": "`cp.async`"}.get(kernel.facts.copy_method or "")
        self.has_ampere_features = (self._capability or ASYNC_COPY_SINCE) >= ASYNC_COPY_SINCE
        self.has_multicast = self._capability is not None and self._capability[0] in (9, 10)

    @property
    def is_line_approximate(self) -> bool:
        """Whether the finding's source line calls `exp2` or a fast-math intrinsic."""
        return bool(re.search(_APPROXIMATE_CALL, self._line))

    @property
    def shared_budget_kib(self) -> int | None:
        """The shared memory per block at which one more block fits on an SM, if the GPU is known."""
        architecture, blocks = find_architecture(self._capability), self.facts.blocks_per_sm
        if not architecture or not blocks:
            return None
        reserved_kib = int(self.has_ampere_features)
        return architecture.shared_kib_per_sm // (blocks + 1) - reserved_kib
