"""Check which commands work on this host."""

from pathlib import Path

from cutlt_ncu.doctor import checks
from cutlt_ncu.doctor.capabilities import HostReport, build_host_report
from cutlt_ncu.skill.installation import list_installations


def check_host(ncu_path: Path | None = None) -> HostReport:
    gpu, driver = checks.check_gpu_and_driver()
    return build_host_report(
        [
            checks.check_package(),
            gpu,
            driver,
            checks.check_tile_profiling(driver),
            checks.check_mig(driver),
            checks.check_ncu(ncu_path),
            checks.check_nsys(ncu_path),
            checks.check_counters(driver),
            checks.check_compiler(),
            checks.check_cupy(),
            checks.check_nvcc(),
            checks.check_skill(list_installations()),
        ]
    )
