"""Labels that distinguish entries with the same kernel name."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

from cutlt_ncu.model import Diagnosis
from cutlt_ncu.text import format_code_span, sanitize_text

MAX_DIFFERENCE_BYTES = 56


def format_kernel_labels(kernels: Sequence[Diagnosis]) -> list[str]:
    """Return each entry's name as Markdown, with the signature part, grid and device that set it apart."""
    by_name: dict[str, list[Diagnosis]] = defaultdict(list)
    for kernel in kernels:
        by_name[kernel.name].append(kernel)
    labels = {}
    for name, entries in by_name.items():
        differences = find_signature_differences([_get_signature(entry) for entry in entries])
        grids, devices = defaultdict(set), defaultdict(set)
        for entry in entries:
            grids[_get_signature(entry)].add(entry.grid)
            devices[_get_signature(entry), entry.file].add(entry.device_id)
        for entry in entries:
            signature = _get_signature(entry)
            parts = [format_code_span(differences[signature], 200)] if differences[signature] else []
            if entry.grid and len(grids[signature]) > 1:
                parts.append(f"grid {'×'.join(str(extent) for extent in entry.grid if extent > 1) or 1}")
            if entry.device_id is not None and len(devices[signature, entry.file]) > 1:
                parts.append(f"device {entry.device_id}")
            labels[id(entry)] = format_code_span(name, 64) + (f" ({', '.join(parts)})" if parts else "")
    return [labels[id(kernel)] for kernel in kernels]


def _get_signature(kernel: Diagnosis) -> str:
    return kernel.arguments or kernel.signature or kernel.name  # a cuTile signature is mangled


def find_signature_differences(signatures: Sequence[str]) -> dict[str, str]:
    """Map each signature to a short, unique excerpt of the part in which it differs from the others."""
    signatures = list(dict.fromkeys(signatures))
    if len(signatures) == 1:
        return {signatures[0]: ""}
    differences = _strip_common_affixes(signatures)
    if max(map(len, differences)) > MAX_DIFFERENCE_BYTES:
        identifiers = _select_rare_identifiers(signatures)
        differences = identifiers if all(identifiers) else differences
    by_excerpt = defaultdict(list)
    for signature, difference in zip(signatures, differences, strict=True):
        by_excerpt[sanitize_text(difference, MAX_DIFFERENCE_BYTES)].append(signature)
    if len(by_excerpt) == 1:
        return {signature: f"#{number}" for number, signature in enumerate(signatures, 1)}
    return {
        signature: " … ".join(filter(None, (excerpt, refinement)))
        for excerpt, group in by_excerpt.items()
        for signature, refinement in find_signature_differences(group).items()
    }


def _strip_common_affixes(signatures: Sequence[str]) -> list[str]:
    tokens = [re.findall(r"[^\W_]+|.", signature, re.DOTALL) for signature in signatures]
    start = _count_common_prefix(tokens)
    suffix_length = _count_common_prefix([entry[start:][::-1] for entry in tokens])
    if all("".join(entry[start : len(entry) - suffix_length]).isdigit() for entry in tokens):
        # A number alone says little: keep the word before it, as in a lambda's `instance 5`.
        start -= 2 * (start >= 2 and tokens[0][start - 1] == " " and tokens[0][start - 2].isalpha())
    return ["".join(entry[start : len(entry) - suffix_length]).strip(" ,:_") for entry in tokens]


def _count_common_prefix(tokens: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*tokens, strict=False))))


def _select_rare_identifiers(signatures: Sequence[str]) -> list[str]:
    """Return the first two of each signature's rarest identifiers, excluding namespaces."""
    identifiers = [dict.fromkeys(re.findall(r"\b[A-Za-z_]\w{3,}\b(?!::)", text)) for text in signatures]
    counts = Counter(name for names in identifiers for name in names)
    excerpts = []
    for names in identifiers:
        max_count = min([len(signatures) - 1, *(counts[name] for name in names)])
        excerpts.append(", ".join([name for name in names if counts[name] <= max_count][:2]))
    return excerpts
