"""The parts that the renderers of `metrics` and `source` share."""

from __future__ import annotations

from collections.abc import Callable

from cutlt_ncu.model import Launch
from cutlt_ncu.model.query import KernelMetrics, KernelSource, QueryResult
from cutlt_ncu.render.environment import format_duration
from cutlt_ncu.render.formats import Json
from cutlt_ncu.text import format_code_span, sanitize_text

MAX_LISTED_KERNELS = 6


def build_query_json[Kernel: KernelMetrics | KernelSource](
    result: QueryResult[Kernel], build_kernel_json: Callable[[Kernel], Json]
) -> Json:
    return {
        "kernels": [
            {**build_launch_json(each.launch), "launches": each.launch_count, **build_kernel_json(each)}
            for each in result.kernels
        ],
        "warnings": [str(each) for each in result.warnings],
        "notes": [str(each) for each in result.notes],
    }


def build_launch_json(launch: Launch) -> Json:
    return {"name": launch.name, "launch": launch.index, "file": launch.file, "signature": launch.signature}


def render_query[Kernel: KernelMetrics | KernelSource](
    result: QueryResult[Kernel], render_kernel: Callable[[Kernel], list[str]], max_kernels: int
) -> str:
    """Render the first `max_kernels` kernels, and list a few of the others."""
    blocks: list[str] = [f"**Warning:** {warning}" for warning in result.warnings]
    has_files = len({each.launch.file for each in result.kernels}) > 1
    for kernel in result.kernels[:max_kernels]:
        count = f", median of {kernel.launch_count}" if kernel.launch_count > 1 else ""
        blocks += [f"## {describe_launch(kernel.launch, has_files)}{count}", *render_kernel(kernel)]
    if others := result.kernels[max_kernels:]:
        listed = "; ".join(
            describe_launch(each.launch, has_files, 32) for each in others[:MAX_LISTED_KERNELS]
        )
        listed += "; …" * (len(others) > MAX_LISTED_KERNELS)
        blocks.append(f"{len(others)} more (`--launch N`, `--kernel REGEX`, `--all`): {listed}")
    return "\n\n".join(filter(None, [*blocks, *map(str, result.notes)]))


def describe_launch(launch: Launch, has_file: bool = False, max_name_bytes: int = 64) -> str:
    file = f" of {format_code_span('…' * (len(launch.file) > 60) + launch.file[-60:])}" if has_file else ""
    duration = f", {format_duration(launch.metrics['duration'])}" if "duration" in launch.metrics else ""
    return f"{format_code_span(launch.name, max_name_bytes)}, launch {launch.index}{file}{duration}"


def format_code_block(lines: list[str]) -> str:
    return "\n".join(["```", *(line.replace("`", "'").rstrip() for line in lines), "```"]) if lines else ""


def format_file_name(path: str) -> str:
    return sanitize_text(path.replace("\\", "/").rpartition("/")[2], 32)
