"""The command line: the command table and the one error boundary."""

__lazy_modules__ = ["traceback"]

import errno
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import NoReturn

import click

from cutlt_ncu import __version__
from cutlt_ncu.errors import CutltError, HostError

# Each command is `command` in the module of its name, imported only when it runs.
COMMANDS = {
    "profile": "Run a program or a bundled kernel under ncu, and diagnose it.",
    "analyze": "Diagnose saved ncu reports, exports or pasted output.",
    "compare": "Show what changed between two profiles, and why.",
    "metrics": "Print any ncu metric of a profile, or the main counters.",
    "source": "Print the hottest source lines or SASS instructions.",
    "trace": "Record a program's timeline, with no counter permission, and analyze it.",
    "inspect": "Diagnose a CUDA C++, Triton or cuTile kernel at compile time, with no GPU.",
    "explain": "Explain a cause, a bottleneck class or a stall reason.",
    "layout": "Compute bank conflicts, sectors and ldmatrix copies.",
    "kernels": "List the bundled cuTile kernels.",
    "run": "Run a bundled kernel and check its result.",
    "bench": "Time bundled kernels against cuBLAS, CuPy and PyTorch.",
    "tune": "Search a bundled kernel's tile shapes and hints.",
    "doctor": "Check the GPU, driver, ncu and compiler on this host.",
    "mcp": "Serve the commands as MCP tools.",
    "skill": "Install or remove the agent skill.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    # Both phases run inside click's own handlers, which exit with status 1, the status of a failed gate.
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _handle_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _handle_errors():
            return super().invoke(ctx)


@contextmanager
def _handle_errors() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        _exit(error.exit_code)
    except CutltError as error:
        _exit(error.exit_code, str(error))
    except KeyboardInterrupt:
        _exit(130, "Interrupted.")
    except OSError as error:
        is_write_error = error.errno in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = (
            f"Cannot write {error.filename or 'the output'}: {error.strerror}." if is_write_error else error
        )
        _exit(HostError.exit_code, str(cause))
    except (click.exceptions.Exit, click.Abort):
        raise
    except Exception:
        _exit(HostError.exit_code, f"Internal error in cutlt-ncu.\n{traceback.format_exc()}")


def _exit(status: int, message: str | None = None) -> NoReturn:
    if message:
        with suppress(OSError):
            click.echo(f"Error: {message}", err=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # discard the buffer: a second failure at shutdown would change the status to 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


@click.group("cutlt-ncu", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cutlt-ncu")
def main() -> None:
    """Why is this GPU kernel slow? Get the cause, the line, the fix and its estimated speed-up."""
