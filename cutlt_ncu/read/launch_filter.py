"""Filter launches by kernel name and index."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Launch
from cutlt_ncu.text import format_code_span

_MAX_LISTED_KERNELS = 8


@dataclass(frozen=True)
class LaunchFilter:
    kernel: re.Pattern[str] | None = None
    launch: int | None = None

    @classmethod
    def parse(cls, kernel: str | None, launch: int | None) -> LaunchFilter:
        try:
            return cls(None if kernel is None else re.compile(kernel), launch)
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(
                f"--kernel {format_code_span(kernel or '')} is not a regular expression: {error}.\n"
                "Pass part of a kernel's name, with a backslash before any ( [ or *."
            ) from error

    def matches(self, launch: Launch) -> bool:
        name_matches = (
            not self.kernel or self.kernel.search(launch.name) or self.kernel.search(launch.signature)
        )
        return bool(name_matches) and self.launch in (None, launch.index)

    def apply(self, launches: Sequence[Launch]) -> tuple[Launch, ...]:
        """Return the matching launches. If there are none, raise InputError with the available kernels."""
        if matching := tuple(filter(self.matches, launches)):
            return matching
        criteria = [f"--kernel {format_code_span(self.kernel.pattern)}"] if self.kernel else []
        criteria += [] if self.launch is None else [f"index {self.launch}"]
        counts = Counter(launch.name for launch in launches)
        first_indexes = {launch.name: launch.index for launch in reversed(launches)}
        lines = [
            f"  {format_code_span(name, 80)}: {count} from launch {first_indexes[name]}"
            for name, count in list(counts.items())[:_MAX_LISTED_KERNELS]
        ]
        lines += (
            [f"  and {len(counts) - _MAX_LISTED_KERNELS} more kernels"]
            if len(counts) > _MAX_LISTED_KERNELS
            else []
        )
        last_index = max(launch.index for launch in launches)
        index_range = (
            f"Launch indexes range from 0 to {last_index}" if last_index else "The only launch has index 0"
        )
        raise InputError("\n".join([f"No launch matches {' '.join(criteria)}. {index_range}:", *lines]))
