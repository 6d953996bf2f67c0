"""Naming rules that hold across both packages."""

import re
from collections import defaultdict

from tests.conftest import ROOT


def test_no_class_name_is_defined_twice():
    paths_by_name = defaultdict(list)
    for package in ("cutlt_ncu", "kernels/cutlt_kernels"):
        for path in (ROOT / package).rglob("*.py"):
            for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE):
                paths_by_name[name].append(str(path.relative_to(ROOT)))
    assert {"Diagnosis", "Kernel"} <= paths_by_name.keys()
    assert {name: paths for name, paths in paths_by_name.items() if len(paths) > 1} == {}
