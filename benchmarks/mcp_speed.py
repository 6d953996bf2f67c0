"""Time an MCP call of `analyze` against the same command in a shell, alternating between them."""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import time

from mcp import Client, StdioServerParameters

CLI_ARGUMENTS = ["-P", "-m", "cutlt_ncu"]


async def time_calls(report: str, repeat_count: int) -> None:
    server = StdioServerParameters(command=sys.executable, args=[*CLI_ARGUMENTS, "mcp"], env=dict(os.environ))
    call_seconds, cli_seconds = [], []
    start = time.perf_counter()
    async with Client(server) as client:
        await client.list_tools()
        print(f"Server start: {time.perf_counter() - start:.2f} s")
        for _ in range(repeat_count):
            start = time.perf_counter()
            if (await client.call_tool("analyze", {"files": [report]})).is_error:
                sys.exit(f"analyze failed on {report}.")
            middle = time.perf_counter()
            subprocess.run(
                [sys.executable, *CLI_ARGUMENTS, "analyze", report], capture_output=True, check=True
            )
            call_seconds.append(middle - start)
            cli_seconds.append(time.perf_counter() - middle)
    call, cli = statistics.median(call_seconds), statistics.median(cli_seconds)
    print(f"Medians of {repeat_count}: MCP {call:.3f} s, CLI {cli:.3f} s, ratio {call / cli:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report")
    parser.add_argument("--repeat", type=int, default=15)
    options = parser.parse_args()
    asyncio.run(time_calls(options.report, options.repeat))
