"""`cutlt-ncu mcp`."""

from importlib import import_module
from importlib.util import find_spec

import click

from cutlt_ncu.errors import HostError


@click.command("mcp")
def command() -> None:
    """Serve the commands as MCP tools, on standard input and output."""
    if find_spec("mcp") is None:
        raise HostError(
            "The MCP SDK is not installed.\n"
            "Add it in a checkout of cutlt-ncu: `./install.sh --mcp`, or `pip install '.[mcp]'`."
        )
    import_module("cutlt_ncu.mcp.server").serve()
