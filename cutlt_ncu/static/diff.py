"""Express a fix candidate's edits as a unified diff of the user's files."""

from __future__ import annotations

import ast
import difflib
import io
import linecache
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from cutlt_ncu.static.edits import replace_node
from cutlt_ncu.static.request import CompileRequest, LoweredKernel

# A fence would end the Markdown code block, and control characters would reach the terminal.
_UNSAFE_TEXT = re.compile(r"```|[\x00-\x08\x0b-\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def build_diff(
    kernel: LoweredKernel, request: CompileRequest, format_path: Callable[[str], str]
) -> str | None:
    """Return the diff for the statements, hints and global constants that `request` changes in `kernel`."""
    sources, file = dict(request.sources), kernel.definition.file
    hints = {name: value for name, value in request.hints.items() if value != kernel.hints[name]}
    try:
        text = sources.get(file) or "".join(linecache.getlines(file))
        sources[file] = _set_hints(
            _set_globals(text, request.global_constants), kernel.definition.line, hints
        )
        diff = "".join(_diff_file(path, text, format_path(path)) for path, text in sources.items())
    except (OSError, SyntaxError, ValueError):  # not a UTF-8 file that this interpreter parses
        return None
    return diff if diff and not _UNSAFE_TEXT.search(diff) else None


def _set_globals(text: str, values: Mapping[str, int]) -> str:
    for node in reversed(ast.parse(text).body):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name in values:
                    text = replace_node(text, value, str(values[name]))
    return text


def _set_hints(text: str, definition_line: int, hints: Mapping[str, int | None]) -> str:
    for node in ast.walk(ast.parse(text)):
        if hints and isinstance(node, ast.FunctionDef) and node.lineno == definition_line:
            for decorator in node.decorator_list:
                call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                if ast.unparse(call.func).rpartition(".")[2] == "kernel":
                    call.keywords = [keyword for keyword in call.keywords if keyword.arg not in hints]
                    call.keywords += [ast.keyword(name, ast.Constant(value)) for name, value in hints.items()]
                    return replace_node(text, decorator, ast.unparse(call))
    return text


def _diff_file(file: str, text: str, label: str) -> str:
    """`text` has the line numbers of `file`, but neither its byte order mark nor its line endings."""
    stored_lines = io.StringIO(Path(file).read_bytes().decode(), newline="").readlines()
    edited_lines = []
    for stored, line in zip(stored_lines, io.StringIO(text), strict=True):
        old, new = stored.removeprefix("\ufeff").rstrip("\r\n"), line.rstrip("\n")
        if new or not old:  # an emptied line was the continuation of a replaced statement
            edited_lines.append(stored.replace(old, new, 1))
    label = label.lstrip("/") + "\t" * (" " in label)
    lines = difflib.unified_diff(stored_lines, edited_lines, f"a/{label}", f"b/{label}", n=1)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
