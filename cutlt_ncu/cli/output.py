"""The `--format`, `-o` and `--force` options, and the destination of an answer."""

from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.files", "cutlt_ncu.render.formats", "rich.console", "rich.markdown", "zlib"]

import errno
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

import click
from rich.console import Console
from rich.markdown import Markdown

from cutlt_ncu.errors import HostError, InputError
from cutlt_ncu.files import write_atomically
from cutlt_ncu.render.formats import render_result

Command = Callable[..., None]

MAX_MARKDOWN_BYTES = 1 << 26
# The start of a JSON, HTML or CSV answer. Of the CSV answers, only `bench` has a fixed header.
_ANSWER_HEAD = re.compile(
    rb'\{\s*"schema": \d+,\s*"generator": "cutlt-ncu"'
    rb'|<!doctype html>.{0,200}<meta name="generator" content="cutlt-ncu">'
    rb"|kernel,variant,shape,dtype,[\w,]*median_us",
    re.DOTALL,
)

kernel_option = click.option("--kernel", metavar="REGEX", help="Only kernels whose name matches.")
all_option = click.option("--all", "show_all", is_flag=True, help="Show every kernel and finding in full.")


@dataclass(frozen=True)
class Output:
    format: str
    path: Path | None = None  # None is standard output
    force: bool = False

    def check_writable(self, inputs: Iterable[str | Path] = ()) -> None:
        """Refuse to replace an input ("-" is standard input) or, without `force`, any file but an answer."""
        if self.path is None or _is_stream(self.path):
            return
        for input_path in inputs:
            with suppress(OSError):
                input_status = os.fstat(0) if input_path == "-" else Path(input_path).stat()
                if os.path.samestat(self.path.stat(), input_status):
                    raise InputError(f"-o would overwrite the input {self.path}.\nName another file.")
        if not self.force and os.path.isfile(self.path) and not _is_replaceable(self.path):  # noqa: PTH113
            raise InputError(
                f"-o would overwrite {self.path}, which is not an earlier answer of cutlt-ncu.\n"
                "Name another file, or pass --force."
            )

    def emit(self, renderer: ModuleType, result: object, show_all: bool = False) -> None:
        """Render `result` with the module `renderer` (see render/formats.py), and write it."""
        text = render_result(renderer, result, self.format, show_all)
        self.check_writable()  # the command may have created the file
        try:
            self._write(text)
        except OSError as error:
            if self.path is None:
                _discard_standard_output()
            is_host_failure = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE, errno.EIO)
            raise (HostError if is_host_failure else InputError)(
                f"Cannot write {self.path or 'to standard output'}: {error.strerror}."
            ) from error

    def _write(self, text: str) -> None:
        if self.path is None and self.format == "markdown" and sys.stdout.isatty():
            Console().print(Markdown(text, hyperlinks=False))
        elif self.path is None:
            click.echo(text.encode(), nl=False)
        elif _is_stream(self.path):
            with self.path.open("a", encoding="utf-8") as stream:
                stream.write(text)
        else:
            write_atomically(self.path, text + _build_trailer(text.encode()) * (self.format == "markdown"))


def _discard_standard_output() -> None:
    """Redirect a failed standard output, and standard error after `2>&1`, so that no later write fails."""
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    if os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno()):
        os.dup2(null_descriptor, sys.stderr.fileno())
    os.dup2(null_descriptor, sys.stdout.fileno())


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor, which is appended to and not replaced."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", str(path))
    return bool(is_descriptor) or (os.path.exists(path) and not os.path.isfile(path))  # noqa: PTH110, PTH113


def _build_trailer(markdown: bytes) -> str:
    return f"\n<!-- cutlt-ncu {zlib.crc32(markdown):08x} -->\n"


def _is_replaceable(path: Path) -> bool:
    """Whether `path` is empty or an earlier answer. Any edit of a Markdown answer protects it."""
    with suppress(OSError), path.open("rb") as file:
        content = file.read(MAX_MARKDOWN_BYTES)
        markdown = content[: -len(_build_trailer(b""))]
        is_markdown_answer = content.endswith(_build_trailer(markdown).encode())
        return not content or bool(_ANSWER_HEAD.match(content)) or is_markdown_answer
    return False


def add_output_options(*extra_formats: str) -> Callable[[Command], Command]:
    """Add `--format`, `-o` and `--force` to a command, which receives them as the parameter `output`."""
    formats = ["markdown", "json", *extra_formats]

    def decorate(command: Command) -> Command:
        @click.option(
            "--format",
            "output_format",
            type=click.Choice(formats),
            help="[default: from -o's extension, else markdown]",
        )
        @click.option(
            "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."
        )
        @click.option("--force", is_flag=True, help="Let -o replace a file that is not an earlier answer.")
        @wraps(command)
        def run(
            *args: Any, output_format: str | None, output: Path | None, force: bool, **kwargs: Any
        ) -> None:
            suffix = output.suffix[1:].lower() if output else ""
            destination = Output(
                output_format or (suffix if suffix in formats else "markdown"), output, force
            )
            destination.check_writable()
            command(*args, output=destination, **kwargs)

        return run

    return decorate
