from __future__ import annotations

__lazy_modules__ = ["cutlt_ncu.api.explain", "cutlt_ncu.render"]

import click

from cutlt_ncu.api.explain import explain
from cutlt_ncu.cli.output import Output, add_output_options
from cutlt_ncu.render import explanation


@click.command("explain")
@click.argument("name", required=False)
@add_output_options()
def command(name: str | None, output: Output) -> None:
    """Explain a cause, a bottleneck class or a stall reason. With no NAME, list them.

    \b
      cutlt-ncu explain bank_conflicts
      cutlt-ncu explain LATENCY_BOUND
      cutlt-ncu explain "Long Scoreboard"
    """
    output.emit(explanation, explain(name))
