"""The server, through the SDK's client."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from mcp import Client, StdioServerParameters

from tests.collect.ncu_stub import NcuStub
from tests.conftest import ROOT


@pytest.fixture
def ncu_stub(ncu, samples, tmp_path):
    return str(NcuStub(tmp_path, ncu, samples["transposeCoalesced"]).path)


def connect(directory, **options):
    arguments = ["-m", "cutlt_ncu", "mcp"]
    parameters = StdioServerParameters(
        command=sys.executable, args=arguments, env=dict(os.environ), cwd=directory
    )
    return Client(parameters, **options)


def call_tools(directory, *calls, **options):
    async def run():
        async with connect(directory, **options) as client:
            return await asyncio.gather(*(client.call_tool(*call) for call in calls))

    return asyncio.run(run())


def get_text(result):
    return "".join(block.text for block in result.content)


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_only_tools_that_run_no_code_are_read_only(tmp_path, mode):
    async def run():
        async with connect(tmp_path, mode=mode) as client:
            return (await client.list_tools()).tools

    tools = asyncio.run(run())
    read_only = {tool.name: tool for tool in tools if tool.annotations.read_only_hint}
    assert {tool.name for tool in tools} - set(read_only) == {"inspect", "profile", "trace"}
    assert set(read_only) >= {"analyze", "compare", "metrics", "source", "explain", "kernels", "doctor"}
    for tool in read_only.values():
        assert not {"output", "ncu", "nsys", "python", "program"} & set(tool.input_schema["properties"])


def test_answers_equal_the_cli(cli, samples, tmp_path):
    before, after = str(samples["transposeCoalesced"]), str(samples["transposeNoBankConflicts"])
    cases = [
        ("analyze", {"files": [before], "launch": 0, "kernel": None}, ["analyze", before, "--launch=0"]),
        (
            "metrics",
            {"file": after, "patterns": ["dram__bytes"], "baseline": before, "format": "json"},
            ["metrics", after, "dram__bytes", "--baseline", before, "--format=json"],
        ),
        ("source", {"file": before, "top": 3, "sass": False}, ["source", before, "--top=3"]),
        ("explain", {}, ["explain"]),
        (
            "layout_banks",
            {"tile": "32x32", "access": ["row", "column"]},
            ["layout", "banks", "--tile=32x32", "--access=row", "--access=column"],
        ),
    ]
    results = call_tools(tmp_path, *(case[:2] for case in cases))
    for result, (_, _, arguments) in zip(results, cases, strict=True):
        assert (result.is_error, get_text(result)) == (False, cli(*arguments).stdout)


def test_errors_are_tool_errors(cli, samples, tmp_path):
    slow, fast = str(samples["transposeCoalesced"]), str(samples["transposeNoBankConflicts"])
    results = call_tools(
        tmp_path,
        ("analyze", {"files": ["missing.ncu-rep"]}),
        ("compare", {"before": fast, "after": slow, "fail_if_slower": 5}),
        ("analyze", {"files": [slow], "output": "answer.md"}),
        ("analyze", {"files": [slow, "--output=answer.md"]}),
        ("analyze", {"files": ["a\0b"]}),
        ("profile", {"program": "./app --size 4"}),
        ("trace", {"program": ["true"], "working_directory": "absent"}),
        ("bench", {}),
    )
    assert all(result.is_error for result in results)
    missing, gate, option, operand, null, program, directory, unknown = map(get_text, results)
    assert missing == cli("analyze", "missing.ncu-rep").stderr + "(exit status 2)"
    failed_gate = cli("compare", fast, slow, "--fail-if-slower=5")
    assert gate == failed_gate.stdout + failed_gate.stderr + "(exit status 1)"
    assert "'output' was unexpected" in option
    assert "--output=answer.md" in operand
    assert "null byte" in null
    assert "Invalid program" in program
    assert "absent" in directory
    assert "Unknown tool" in unknown
    assert not list(tmp_path.iterdir())


def test_standard_input_is_the_stdin_argument(ncu, samples, tmp_path):
    text = subprocess.check_output([ncu, "--import", samples["sobelDouble"]], text=True)
    empty, device, pasted = call_tools(
        tmp_path,
        ("analyze", {"files": ["-"]}),
        ("analyze", {"files": ["/dev/stdin"]}),
        ("analyze", {"files": ["-"], "stdin": text, "format": "json"}),
    )
    assert empty.is_error and device.is_error
    assert json.loads(get_text(pasted))["kernels"][0]["name"] == "Sobel"


def test_program_has_its_own_streams_and_bounded_output(ncu_stub, tmp_path):
    (tmp_path / "work").mkdir()
    program = ["/bin/sh", "-c", "cat > input.txt; seq 100000; echo last line"]
    [result] = call_tools(
        tmp_path, ("profile", {"program": program, "ncu": ncu_stub, "working_directory": "work"})
    )
    assert (tmp_path / "work/input.txt").read_text() == ""
    answer, program_output = (block.text for block in result.content)
    assert "bank_conflicts" in answer
    assert "100000\nlast line" in program_output
    assert len(program_output) < 4100


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and F_SETSIG")
@pytest.mark.parametrize("ending", ["cancel", "close", signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_long_call_neither_blocks_nor_leaves_processes(ncu_stub, tmp_path, ending):
    program = ["/bin/sh", "-c", "setsid sleep 600 & touch started; sleep 600"]

    async def run():
        async with connect(tmp_path) as client:
            call = asyncio.create_task(client.call_tool("profile", {"program": program, "ncu": ncu_stub}))
            await wait_until((tmp_path / "started").exists)
            [server] = (
                child for child in filter(is_alive, psutil.Process().children()) if "mcp" in child.cmdline()
            )
            processes = server.children(recursive=True)
            assert len(processes) >= 4
            if ending == "cancel":
                assert not (await client.call_tool("explain")).is_error
                call.cancel()
            elif ending != "close":
                server.send_signal(ending)
            if ending != "close":
                await wait_until(lambda: not any(map(is_alive, processes)))
            if ending == "cancel":
                assert not (await client.call_tool("explain")).is_error
        await asyncio.gather(call, return_exceptions=True)
        await wait_until(lambda: not any(map(is_alive, [server, *processes])))

    asyncio.run(run())


def test_missing_extra_names_the_install_command():
    script = "import sys; sys.modules['mcp'] = None; from cutlt_ncu.cli import main; main(['mcp'])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (3, "")
    assert "./install.sh --mcp" in result.stderr


def test_plugin_starts_the_server_through_the_launcher():
    server = json.loads((ROOT / ".claude-plugin/plugin.json").read_text())["mcpServers"]["cutlt-ncu"]
    assert os.access(server["command"].replace("${CLAUDE_PLUGIN_ROOT}", str(ROOT)), os.X_OK)
    assert server["args"] == ["mcp"]
