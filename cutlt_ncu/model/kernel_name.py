"""Parse and match demangled C++ signatures."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache


@lru_cache(maxsize=1024)
def extract_function_name(signature: str) -> str:
    """Return `gemm` for `void ns::gemm<half, (int)4>(T1 *)`, like ncu's function name.

    ncu truncates long signatures, so brackets may be unbalanced.
    """
    depth, top_level_chars = 0, []
    for char in signature:
        if char in "(<[{":
            depth += 1
        elif char in ")>]}" and depth:
            depth -= 1
        elif not depth:
            top_level_chars.append(char)
    words = re.split(r"[\s*&]+|::", "".join(top_level_chars).strip())
    return words[-1] or signature


def list_signature_tokens(signature: str) -> tuple[str, ...]:
    """Return the identifiers and numbers on which the demanglers of ncu, nsys and PyTorch agree.

    They differ in namespaces, casts, parameter lists, literals and the spelling of lambdas.
    """
    text, count = signature.replace("<unnamed>", ""), 1
    while count:
        text, count = re.subn(r"\([^()]*\)", " ", text)
    tokens = re.findall(r"\b\w+\b(?!::)", re.sub(r"#\d+", "", text))
    literals = {"true": "1", "false": "0"}
    return tuple(
        token.rstrip("ulUL") if token[0].isdigit() else literals.get(token, token)
        for token in tokens
        if token not in ("void", "const")
    )


def match_signatures(sources: Collection[str], targets: Collection[str]) -> dict[str, str]:
    """Map each of `sources` to another tool's spelling among `targets`, where exactly one matches."""
    by_tokens, by_name = defaultdict(list), defaultdict(list)
    for target in dict.fromkeys(targets):
        by_tokens[list_signature_tokens(target)].append(target)
        by_name[extract_function_name(target)].append(target)
    matches = {}
    for source in sources:
        name = extract_function_name(source)
        # Without template arguments on one side, the name is all that there is to compare.
        namesakes = [target for target in by_name[name] if name in (source, target)]
        candidates = [source] if source in targets else by_tokens[list_signature_tokens(source)] or namesakes
        if len(candidates) == 1:
            matches[source] = candidates[0]
    return matches
