"""The instruction mix: what the executed opcodes were for."""

from __future__ import annotations

from collections.abc import Mapping

from cutlt_ncu.hardware.opcodes import OPCODE_CLASSES, get_access_bits


class InstructionMix:
    """Warp-level executions by opcode. Empty, and so false, where the file has none."""

    def __init__(self, opcodes: Mapping[str, float]) -> None:
        self.total = sum(opcodes.values())
        self.has_modifiers = any("." in opcode for opcode in opcodes)
        self._variants: dict[str, list[tuple[list[str], float]]] = {}
        for opcode, count in opcodes.items():
            base, *modifiers = opcode.split(".")
            self._variants.setdefault(base, []).append((modifiers, count))

    def __bool__(self) -> bool:
        return self.total > 0

    def count(self, *names: str, modifier: str | None = None) -> float:
        """Executions of these opcodes or OPCODE_CLASSES."""
        bases = {base for name in names for base in OPCODE_CLASSES.get(name, (name,))}
        return sum(
            count
            for base in bases
            for modifiers, count in self._variants.get(base, ())
            if modifier is None or modifier in modifiers
        )

    def get_share(self, *names: str) -> float:
        return self.count(*names) / self.total if self else 0.0

    def count_by_width(self, *bases: str) -> dict[int, float]:
        """Executions of these loads or stores, by bytes per thread."""
        result: dict[int, float] = {}
        for base in bases if self.has_modifiers else ():
            for modifiers, count in self._variants.get(base, ()):
                bits = get_access_bits(".".join((base, *modifiers)))
                result[bits // 8] = result.get(bits // 8, 0) + count
        return result
