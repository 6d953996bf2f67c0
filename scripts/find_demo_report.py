"""Print the path of one of ncu's sample reports for `make demo`, on a host with no GPU."""

from pathlib import Path

from cutlt_ncu.toolchain.driver import is_gpu_present
from cutlt_ncu.toolchain.ncu import find_ncu


def find_sample_report() -> Path | None:
    """Return the first sample report of the installed ncu, or of the ncu that .ci/run installs."""
    for ncu in filter(None, (find_ncu(), find_ncu(Path(__file__).parent.parent / ".tools/ncu"))):
        parent = ncu.resolve().parent
        for directory in (parent, *sorted(parent.parent.glob("nsight-compute*"))):
            if reports := sorted(directory.glob("extras/samples/*/*.ncu-rep")):
                return reports[0]
    return None


if __name__ == "__main__" and not is_gpu_present():
    print(find_sample_report() or "")
