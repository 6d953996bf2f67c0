"""Parse a count that is written as arithmetic, such as `2*4096**3`."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from contextlib import suppress

from cutlt_ncu.errors import InputError
from cutlt_ncu.text import format_code_span

MAX_QUANTITY = 1e24

_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}


def parse_quantity(value: float | str, option_name: str) -> float:
    """Return `value` as a number from 1 to MAX_QUANTITY. `^` is a power, as `**` is."""
    with suppress(ArithmeticError, ValueError, SyntaxError, RecursionError, MemoryError):
        quantity = _evaluate_node(ast.parse(str(value).strip().replace("^", "**"), mode="eval").body)
        if 1 <= quantity <= MAX_QUANTITY:
            return quantity
    text = format_code_span(str(value), 60)
    raise InputError(
        f"{option_name}: expected a count from 1 to {MAX_QUANTITY:g}, got {text}.\n"
        "Write a number or arithmetic on numbers, such as 1.3e9 or '2*4096**3'."
    )


def _evaluate_node(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return float(number)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate_node(left), _evaluate_node(right))
    raise ValueError(f"unsupported syntax: {type(node).__name__}")
