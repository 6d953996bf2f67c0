"""Readable kernel names, and the `profile` options that select a kernel."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cutlt_ncu.model.cutile_name import decode_cutile_name
from cutlt_ncu.model.kernel_name import extract_function_name, list_signature_tokens
from cutlt_ncu.model.timeline import TimelineKernel
from cutlt_ncu.timeline.events import GRAPH_SIGNATURE

_OPERATION = re.compile(r"(?i:functor|_kernel|kernelimpl|^cutlass\d?x?_)|[a-z]Ops?$|_cuda$")
_WRAPPER = re.compile(
    r"gpu_\w*kernel|[AB]?(?:Unary|Binary)Functor$|ReduceOp$|\w*ListScalar|\w*OpListAlpha|\w*_traits$"
)


def _get_function_name(signature: str) -> str:
    """Also parse the name in a mangled signature, which PyTorch records where it cannot demangle one."""
    name, position = extract_function_name(signature), 2 + signature.startswith("_ZN")
    while signature.startswith("_Z") and (length := re.match(r"\d{1,4}", signature[position:])):
        start = position + length.end()
        position = start + int(length[0])
        name = signature[start:position]
        if not signature.startswith("_ZN"):
            break
    return name


def get_kernel_name(signature: str) -> str:
    if signature == GRAPH_SIGNATURE:
        return signature
    name = _get_function_name(signature)
    return decoded.name if (decoded := decode_cutile_name(name)) else name


def _list_template_identifiers(signature: str) -> list[str]:
    tokens, name = list_signature_tokens(signature), _get_function_name(signature)
    arguments = tokens[tokens.index(name) + 1 :] if name in tokens else ()
    return [token for token in dict.fromkeys(arguments) if not token[0].isdigit() and token != "lambda"]


def format_kernel_label(signature: str) -> str:
    """Qualify a generic name: `elementwise_kernel<MulFunctor>`, `gemvx::kernel`."""
    name = get_kernel_name(signature)
    if name.lower() == "kernel" and (qualified := re.search(rf"\w+::{name}\b", signature)):
        name = qualified[0]
    identifiers = _list_template_identifiers(signature)
    operations = [token for token in identifiers if _OPERATION.search(token) and not _WRAPPER.match(token)]
    return f"{name}<{operations[0]}>" if operations else name


def build_profile_arguments(kernel: TimelineKernel, signatures: Sequence[str]) -> tuple[str, ...]:
    """Return options of `profile` that select `kernel` among `signatures`.

    The expression uses only identifiers, which every demangler spells alike. `--top 1` selects among the
    instantiations and launch configurations that it cannot distinguish.
    """
    name = _get_function_name(kernel.signature)
    # The pattern can also match a name within another kernel's template arguments.
    contains_name = re.compile(rf"(?:^|[ :]){re.escape(name)}(?:$|[<(])").search
    namesakes = [s for s in signatures if s != kernel.signature and contains_name(s)]
    identifiers = _list_template_identifiers(kernel.signature.removesuffix("…"))
    selected: list[str] = []
    if name.lower() == "kernel" and identifiers:
        # Other libraries have this name too, and ncu's simplified names omit inner namespaces.
        selected.append(max(identifiers, key=len))
        namesakes = [signature for signature in namesakes if selected[0] in signature]
    for identifier in sorted(identifiers, key=lambda token: sum(token in s for s in namesakes)):
        if any(identifier not in signature for signature in namesakes):
            selected.append(identifier)
            namesakes = [signature for signature in namesakes if identifier in signature]
    # `nsys stats` truncates a long name in its text tables.
    pattern = (
        "^" + re.sub(r"\W", ".", name.removesuffix("…"), flags=re.ASCII) + "$" * (not name.endswith("…"))
    )
    pattern += "".join(f".*{identifier}" for identifier in identifiers if identifier in selected)
    is_ambiguous = bool(namesakes) or len({(c.grid, c.block) for c in kernel.configurations}) > 1
    return *(("--top", "1") if is_ambiguous else ()), "--kernel", pattern
