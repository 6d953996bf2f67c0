"""Regular expressions for ncu's `--kernel-name`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from cutlt_ncu.errors import InputError

# NCCL and NVSHMEM kernels wait for their peers, so they hang under a profiler that serializes launches.
_NOT_COMMUNICATION = r"^(?!(?:void )?(?:nccl|nvshmem|\w+_on_stream_kernel))"
_TOKEN = re.compile(r"\^\(\?!|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_NAMESPACE = r"(?:\w+|<unnamed>|\(anonymous namespace\))::"
_RETURN_TYPE = r"[^(<]* |(?:std::)?enable_if<.*?>::type "
_NAME_PREFIX = rf"^(?:{_RETURN_TYPE})?(?:{_NAMESPACE})*"
# A negative lookahead must apply at the function name only, since it succeeds anywhere else.
_ANCHORS = {
    "^": _NAME_PREFIX,
    "^(?!": f"{_NAME_PREFIX}(?!{_RETURN_TYPE}|{_NAMESPACE})(?!",
    "$": r"(?=$|[<(])",
}


def build_signature_regex(kernel_regex: str | None) -> str:
    """Return a regex for the demangled signatures that `kernel_regex` selects, communication kernels aside.

    `^` and `$` also match at the ends of the function name, so `^gemm$` selects `void ns::gemm<4>(float *)`.
    """
    if not kernel_regex:
        return _NOT_COMMUNICATION
    translated = "".join(_ANCHORS.get(token, token) for token in _TOKEN.findall(kernel_regex))
    # Global flags, such as `(?i)`, are valid only at the start of the whole expression.
    flags = re.match(r"\(\?([a-z]+)\)", translated)
    group = f"(?{flags[1]}:{translated[flags.end() :]})" if flags else f"(?:{translated})"
    try:
        return re.compile(f"{_NOT_COMMUNICATION}.*{group}").pattern
    except re.error as error:
        raise InputError(f"--kernel is not a regular expression that ncu can use: {error.msg}.") from error


def build_exact_name_regex(names: Iterable[str]) -> str:
    return f"^(?:{'|'.join(map(re.escape, names))})$"
