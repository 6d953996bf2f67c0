"""The advice for each cause, from CAUSE.md.j2 in this directory. Findings and `explain` share it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from cutlt_ncu.model import Diagnosis, Finding
from cutlt_ncu.render.advice.context import FixContext
from cutlt_ncu.render.environment import get_environment

# The variants of a cause's fix, with their headings. `cuda_tensor` is optional.
FIX_VARIANTS = {
    "cuda": "CUDA C++",
    "cuda_tensor": "CUDA C++ with tensor cores",
    "triton": "Triton",
    "cutile": "cuTile",
    "library": "a library kernel",
}


@dataclass(frozen=True)
class FixAdvice:
    text: str
    sketch: str = ""  # a fenced code block

    def __str__(self) -> str:
        return f"{self.text}\n\n{self.sketch}".strip()


@dataclass(frozen=True)
class CauseAdvice:
    cause: str
    title: str
    mechanism: str
    signs: str
    skip: str
    fixes: dict[str, FixAdvice]


@cache
def load_advice(cause: str) -> CauseAdvice:
    parts = vars(get_environment().get_template(f"{cause}.md.j2").module)
    prose = {name: " ".join(parts[name].split()) for name in ("title", "mechanism", "signs", "skip")}
    fixes = {variant: _parse_fix(parts[variant]) for variant in FIX_VARIANTS if variant in parts}
    return CauseAdvice(cause, **prose, fixes=fixes)


def select_fix(finding: Finding, kernel: Diagnosis) -> FixAdvice:
    """Return the most specific fix: the rule's, the page's `tailor_fix`, or that for `kernel`'s language.

    The last has no sketch if the page defines `sketch_classes` without the kernel's class.
    """
    page = vars(get_environment().get_template(f"{finding.cause}.md.j2").module)
    if finding.change and finding.change.code not in page.get("refined_changes", ()):
        fix = _parse_fix(finding.change)
    elif (
        kernel.measured
        and "tailor_fix" in page
        and (text := page["tailor_fix"](FixContext(finding, kernel)).strip())
    ):
        fix = _parse_fix(text)
    else:
        fixes = load_advice(finding.cause).fixes
        uses_mma = kernel.facts.uses_mma if kernel.measured else kernel.resources.tensor_cores
        fix = (fixes.get(f"{kernel.language}_tensor") if uses_mma else None) or fixes[kernel.language]
        if kernel.measured and kernel.kernel_class not in page.get("sketch_classes", [kernel.kernel_class]):
            fix = FixAdvice(fix.text)
    return FixAdvice(fix.text) if kernel.facts.python_dsl else fix  # the sketches are CUDA C++


def _parse_fix(markdown: str) -> FixAdvice:
    text, fence, code = markdown.partition("```")
    return FixAdvice(" ".join(text.split()), fence + code.rstrip())
