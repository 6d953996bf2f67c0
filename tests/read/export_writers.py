"""Synthetic launches in each export format. A launch is (signature, [(name, label, unit, value)])."""

import csv
import io

GRID, BLOCK = "(64, 2, 1)", "(128, 1, 1)"


def make_launch(signature="scale(float *, int)", duration="12.50", unit="us", cycles="18750", sm="41.25"):
    return signature, [
        ("gpc__cycles_elapsed.max", "Elapsed Cycles", "cycle", cycles),
        ("gpu__time_duration.sum", "Duration", unit, duration),
        ("sm__throughput.avg.pct_of_peak_sustained_elapsed", "Compute (SM) Throughput", "%", sm),
    ]


def format_text(launches, raw=False, **_):
    ruler = f"    {'-' * 60} {'-' * 15} {'-' * 24}"
    lines = ["[77] app@localhost"]
    for signature, rows in launches:
        lines += [f"  {signature} {GRID}x{BLOCK}, Context 1, Stream 7, Device 0, CC 9.0", ruler]
        lines += [f"    {'Metric Name':60} {'Metric Unit':>15} {'Metric Value':>24}", ruler]
        lines += [
            f"    {name if raw else label:60} {unit:>15} {value:>24}" for name, label, unit, value in rows
        ]
        lines += [ruler, ""]
    return "\n".join(lines)


def format_raw_text(launches, **_):
    return format_text(launches, raw=True)


def _format_csv(rows, delimiter=",", quoting=csv.QUOTE_ALL):
    output = io.StringIO()
    csv.writer(output, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    return output.getvalue()


_HEADER = ["ID", "Process ID", "Kernel Name", "Block Size", "Grid Size", "CC"]


def format_details_csv(launches, **options):
    rows = [
        [index, 77, signature, BLOCK, GRID, "9.0", "Speed Of Light", label, unit, value]
        for index, (signature, metrics) in enumerate(launches)
        for _, label, unit, value in metrics
    ]
    return _format_csv(
        [[*_HEADER, "Section Name", "Metric Name", "Metric Unit", "Metric Value"], *rows], **options
    )


def format_raw_csv(launches, **options):
    names, _, units, _ = zip(*launches[0][1], strict=True)
    rows = [
        [index, 77, signature, BLOCK, GRID, "9.0", *(row[3] for row in metrics)]
        for index, (signature, metrics) in enumerate(launches)
    ]
    return _format_csv([[*_HEADER, *names], [*[""] * len(_HEADER), *units], *rows], **options)


def format_gui_csv(launches, **options):
    headings = ["ID", "Demangled Name", "Grid Size", "Block Size [block]"]
    headings += [f"{name} [{unit}]" for name, _, unit, _ in launches[0][1]]
    columns = [
        [index, signature, GRID.strip("()"), BLOCK.strip("()"), *(row[3] for row in metrics)]
        for index, (signature, metrics) in enumerate(launches)
    ]
    return _format_csv(zip(headings, *columns, strict=True), **options)


WRITERS = [format_text, format_raw_text, format_details_csv, format_raw_csv, format_gui_csv]
