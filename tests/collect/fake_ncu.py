"""A stub for ncu's collection only.

The real ncu validates the command line and does every import and export. This runs the program as
ncu would, and copies a sample report instead of a measured one. Its first argument is a JSON file of
settings: `real_ncu`, `calls` (a log of command lines), `report`, and optionally `timing_report`, `suffix`,
`output` (lines to print), `status`, `export_delay_seconds`, `unknown_options` and
`early` (write the report before the program runs).
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path


def main(settings, arguments):
    for option in set(arguments) & set(settings.get("unknown_options", ())):
        print(f"==ERROR== unrecognised option '{option}'. Use --help for further details.")
        return 1
    if "-o" not in arguments:
        time.sleep(settings.get("export_delay_seconds", 0))
        os.execv(settings["real_ncu"], [settings["real_ncu"], *arguments])
    with Path(settings["calls"]).open("a") as calls:
        print(json.dumps(arguments), file=calls)

    split = arguments.index("-o") + 2
    options, program = arguments[:split], arguments[split:]
    timing = "--metrics" in options
    report = settings.get("timing_report", settings["report"]) if timing else settings["report"]
    target = options[-1].replace("%%", "%") + settings.get("suffix", "")
    if report and settings.get("early"):
        shutil.copyfile(report, target)

    # `true` launches no kernel, so any other error is due to the command line.
    trial = subprocess.run(
        [settings["real_ncu"], *options[:-1], f"{options[-1]}.trial", "true"], capture_output=True, text=True
    )
    errors = [line for line in trial.stdout.splitlines() if line.startswith("==ERROR==")]
    if rejected := [line for line in errors if "CUDA driver" not in line and "error code" not in line]:
        print(*rejected, sep="\n")
        return 1

    print(
        *settings.get("output", ['==PROF== Profiling "kernel" - 0: 0%....100% - 1 pass']),
        sep="\n",
        flush=True,
    )
    status = subprocess.run(program).returncode
    if status:
        print(f"==ERROR== The application returned an error code ({abs(status)}).")
    if report:
        shutil.copyfile(report, target)
    return settings.get("status", abs(status))


if __name__ == "__main__":
    sys.exit(main(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2:]))
