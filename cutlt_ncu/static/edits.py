"""Rewrite the source statements of Tile IR operations, as a fix candidate."""

from __future__ import annotations

import ast
import io
import linecache
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cutlt_ncu.model import Message
from cutlt_ncu.static.candidate import FixCandidate
from cutlt_ncu.static.request import CompileRequest
from cutlt_ncu.static.source import SourcePosition
from cutlt_ncu.static.tile_ir import TileOp

_OPERATORS = {ast.Div: ("truediv", "/"), ast.MatMult: ("matmul", "@"), ast.Pow: ("pow", "**")}


def rewrite_source(
    request: CompileRequest, ops: Iterable[TileOp], templates: dict[str, str], *caveats: Message
) -> FixCandidate | None:
    """Replace the call or operator at each operation with the template for its name.

    In a template, `_0` and `_1` are the first arguments and `ct` is cuda.tile. A call keeps other arguments.
    A name that starts with a dot, such as `.float64`, matches that attribute anywhere in the statement.
    """
    positions = {op.position for op in ops if op.position}
    sources, rewritten, replacements = {}, [], dict[str, str]()
    for file in sorted({position.file for position in positions}):
        text = "".join(linecache.getlines(file))
        try:
            tree = ast.parse(text)
        except SyntaxError:  # the file targets a newer Python
            return None
        rewriter = _ExpressionRewriter(file, positions, templates, _find_cutile_alias(tree))
        lines = {position.line for position in positions if position.file == file}
        simple_statements = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.stmt)
            and not hasattr(node, "body")
            and not lines.isdisjoint(range(node.lineno, (node.end_lineno or node.lineno) + 1))
        ]
        for statement in sorted(
            simple_statements, key=lambda node: (node.lineno, node.col_offset), reverse=True
        ):
            before = ast.unparse(statement)
            after = ast.unparse(rewriter.visit(statement))
            if after != before:
                text = sources[file] = replace_node(text, statement, after)
                rewritten.append((file, statement.lineno))
        replacements |= rewriter.replacements
    if not rewritten:
        return None
    edit = Message(
        "inspect.rewrite_statements",
        lines=[(Path(file).name, line) for file, line in sorted(rewritten)],
        replacements=dict(reversed(replacements.items())),  # statements are rewritten last to first
    )
    return FixCandidate(edit, replace(request, sources=sources), caveats)


class _ExpressionRewriter(ast.NodeTransformer):
    def __init__(
        self, file: str, positions: set[SourcePosition], templates: dict[str, str], cutile_alias: str
    ) -> None:
        self._file, self._positions = file, positions
        self._templates, self._cutile_alias = templates, cutile_alias
        self.replacements: dict[str, str] = {}  # the applied templates, by the name or operator in the source

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self._expand_operator(node, [node.left, node.right]) or node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        value = self._expand_operator(node, [node.target, node.value])
        return ast.copy_location(ast.Assign([node.target], value), node) if value else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if template := self._templates.get(f".{node.attr}"):
            self.replacements[node.attr] = template
            node.attr = template.removeprefix("ct.")
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name, args = getattr(node.func, "attr", getattr(node.func, "id", None)), node.args
        if name == "astype":
            args = [node.func.value] if len(args) == 1 and isinstance(node.func, ast.Attribute) else args
            return self._expand_template(node, name, args) or node
        replacement = self._expand_template(node, name, args)
        if name and name != "pow" and isinstance(replacement, ast.Call):
            template_keywords = {keyword.arg for keyword in replacement.keywords}
            replacement.args += args[len(re.findall(r"\b_\d", self._templates[name])) :]
            replacement.keywords += [
                keyword for keyword in node.keywords if keyword.arg not in template_keywords
            ]
        return replacement or node

    def _expand_operator(self, node: ast.BinOp | ast.AugAssign, args: list[ast.expr]) -> ast.expr | None:
        name, symbol = _OPERATORS.get(type(node.op), (None, None))
        return self._expand_template(node, name, args, symbol)

    def _expand_template(
        self, node: ast.expr | ast.stmt, name: str | None, args: list[ast.expr], symbol: str | None = None
    ) -> ast.expr | None:
        if (
            name not in self._templates
            or SourcePosition(self._file, node.lineno, node.col_offset) not in self._positions
        ):
            return None
        self.replacements[symbol or name] = self._templates[name]
        names = {"ct": ast.parse(self._cutile_alias, mode="eval").body} | {
            f"_{index}": arg for index, arg in enumerate(args)
        }

        class Substitution(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.expr:
                return names.get(name.id, name)

        expanded: ast.expr = Substitution().visit(ast.parse(self._templates[name], mode="eval").body)
        return expanded


def _find_cutile_alias(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if prefix + alias.name == "cuda.tile":
                    return alias.asname or alias.name
    return "ct"


def replace_node(text: str, statement: ast.stmt | ast.expr, replacement: str) -> str:
    """Replace `statement` in `text`, preserving the numbers of all other lines."""
    lines = io.BytesIO(text.encode()).readlines()  # columns count bytes
    first, last = statement.lineno - 1, (statement.end_lineno or statement.lineno) - 1
    line = (
        lines[first][: statement.col_offset] + replacement.encode() + lines[last][statement.end_col_offset :]
    )
    lines[first : last + 1] = [line, *[b"\n"] * (last - first)]
    return b"".join(lines).decode()
