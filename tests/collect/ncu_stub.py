"""Set up fake_ncu.py as a program, and read back how it was called."""

import json
import shlex
import sys
from pathlib import Path


class NcuStub:
    def __init__(self, directory, real_ncu, report):
        self.path, self._calls, self._file = (
            directory / "bin/ncu",
            directory / "calls",
            directory / "settings.json",
        )
        self._settings = {"real_ncu": real_ncu, "calls": self._calls}
        self.configure(report=report)
        self.path.parent.mkdir(exist_ok=True)
        command = [sys.executable, "-I", str(Path(__file__).with_name("fake_ncu.py")), str(self._file)]
        self.path.write_text(
            f'#!/bin/sh\n{shlex.join(command)} "$@"\nexit $?\n'
        )  # like the real one: no exec
        self.path.chmod(0o755)

    def configure(self, **settings):
        self._settings.update(settings)
        self._file.write_text(json.dumps(self._settings, default=str))

    @property
    def calls(self):
        return (
            [json.loads(line) for line in self._calls.read_text().splitlines()]
            if self._calls.exists()
            else []
        )

    def get_option(self, option, call=-1):
        arguments = self.calls[call]
        return arguments[arguments.index(option) + 1] if option in arguments else None
