"""The process's entry point, which overlaps the load of a report with the command line's imports."""

__lazy_modules__ = ["cutlt_ncu.cli", "cutlt_ncu.read.binary", "pathlib"]

import atexit
import gc
import os
import sys
from pathlib import Path

from cutlt_ncu.cli import main
from cutlt_ncu.read.binary import prefork_reader

_READING_COMMANDS = ("analyze", "compare", "metrics", "source")
_MAX_PREFORKED_REPORTS = 2  # more are read in one child process
_GC_THRESHOLD = 100_000  # allocations; an answer makes fewer, and almost no cyclic garbage
# Packages that import much that an answer never uses. Others, such as pandas, may rely on side effects.
_LAZY_IMPORTERS = sys.stdlib_module_names | {"click", "cutlt_ncu", "jinja2"}


def _allows_lazy_import(importer: str | None, *_: object) -> bool:
    return (importer or "").partition(".")[0] in _LAZY_IMPORTERS


def run_command_line() -> None:
    if sys.argv[1:2] and sys.argv[1] in _READING_COMMANDS:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would start a spinning thread for each core
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)  # exempts every object from the collections of the interpreter's shutdown
        if sys.version_info >= (3, 15):
            sys.set_lazy_imports_filter(_allows_lazy_import)
            sys.set_lazy_imports("all")
        files = [name for name in sys.argv[2:] if name.endswith(".ncu-rep") and os.path.isfile(name)]  # noqa: PTH113
        with_units = sys.argv[1] == "metrics" and len(sys.argv) > 3  # the default answer needs none
        for file in files if len(files) <= _MAX_PREFORKED_REPORTS else ():
            prefork_reader(Path(file), with_units)
    main(prog_name="cutlt-ncu")


if __name__ == "__main__":
    run_command_line()
