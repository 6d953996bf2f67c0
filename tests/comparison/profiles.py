"""Synthetic profiles for the comparison tests. No number here was measured."""

from typing import NamedTuple

from cutlt_ncu.comparison import compare_analyses
from cutlt_ncu.comparison.gate import GatePolicy
from cutlt_ncu.diagnose import diagnose_profile
from cutlt_ncu.model import Launch, Profile
from cutlt_ncu.model.kernel_name import extract_function_name
from cutlt_ncu.render import comparison as renderer
from cutlt_ncu.render.formats import render_result


class Row(NamedTuple):
    signature: str
    microseconds: float | None
    blocks: int = 96
    file: str = "app.ncu-rep"
    device: int = 0
    architecture: tuple[int, int] = (9, 0)
    metrics: dict | None = None


def build_analysis(rows, record=None):
    launches = []
    for index, row in enumerate(Row(*row) for row in rows):
        duration = {} if row.microseconds is None else {"duration": row.microseconds * 1000.0}
        launches.append(
            Launch(
                extract_function_name(row.signature),
                row.signature,
                row.file,
                index,
                duration | (row.metrics or {}),
                grid=(row.blocks, 1, 1),
                block=(128, 1, 1),
                compute_capability=row.architecture,
                device_id=row.device,
            )
        )
    records = {launch.file: record for launch in launches} if record else {}
    return diagnose_profile(Profile(tuple(launches), run_records=records))


def compare_rows(before, after, records=(None, None), threshold=5, **policy):
    analyses = map(build_analysis, (before, after), records)
    return compare_analyses(*analyses, GatePolicy(threshold, **policy))


def get_gate_result(comparison):
    """The status and the code of the first reason."""
    codes = [reason.code.removeprefix("comparison.") for reason in comparison.gate.reasons]
    return comparison.gate.status, next(iter(codes), None)


def render(comparison, output_format="markdown"):
    return render_result(renderer, comparison, output_format)


def write_csv(path, rows):
    """Write `rows` as ncu's raw CSV page."""
    lines = [
        '"ID","Kernel Name","Block Size","Grid Size","Device","CC","gpu__time_duration.sum",'
        '"smsp__inst_executed.sum","dram__bytes_read.sum","launch__sm_count"',
        '"","","","","","","us","inst","byte",""',
    ]
    for index, row in enumerate(Row(*row) for row in rows):
        metrics = {"instructions": 10**6, "dram_read_bytes": 10**7, "sm_count": 100} | (row.metrics or {})
        cells = [index, row.signature, "(128, 1, 1)", f"({row.blocks}, 1, 1)", row.device]
        cells += ["{}.{}".format(*row.architecture), row.microseconds, *metrics.values()]
        lines.append(",".join(f'"{cell}"' for cell in cells))
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path
