"""Derive each tool's schema from its CLI command, and a command line from a call's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import click

from cutlt_ncu.cli.program_command import ProgramCommand

Schema = dict[str, Any]

_COMMANDS = ("analyze", "metrics", "source", "compare", "explain", "layout", "kernels", "doctor")
_CODE_RUNNING_COMMANDS = ("inspect", "profile", "trace")
_INPUT_READING_COMMANDS = ("analyze", "metrics", "source")
# A read-only tool must neither write a file nor start an executable that the caller names.
_HIDDEN_OPTIONS = ("output", "force")
_EXECUTABLE_OPTIONS = ("ncu", "nsys")
_SCALAR_TYPES = {click.types.IntParamType: "integer", click.types.FloatParamType: "number"}
_STRING: Schema = {"type": "string"}


@dataclass(frozen=True)
class CommandTool:
    path: tuple[str, ...]  # the command and its subcommand
    command: click.Command

    @property
    def name(self) -> str:
        return "_".join(self.path)

    @property
    def runs_code(self) -> bool:
        return self.path[0] in _CODE_RUNNING_COMMANDS

    @property
    def description(self) -> str:
        prefix = "Executes code, with the permissions of the user. " if self.runs_code else ""
        return prefix + inspect.cleandoc(self.command.help or "").replace("\b\n", "")

    def build_schema(self) -> Schema:
        parameters = self._get_parameters()
        properties = {name: _build_property(parameter) for name, parameter in parameters.items()}
        properties["format"] = {"enum": ["markdown", "json"], "description": "Markdown is the shorter."}
        required = [name for name, parameter in parameters.items() if parameter.required]
        if isinstance(self.command, ProgramCommand):
            properties["program"] = {
                "type": "array",
                "items": _STRING,
                "description": "The executable and its arguments, which follow `--` in the CLI. No shell.",
            }
            if self.name == "profile":
                properties["bundled_kernel"] = {**_STRING, "pattern": r"^\w+$"}
            else:
                required.append("program")
        if self.name in _INPUT_READING_COMMANDS:
            properties["stdin"] = {**_STRING, "description": "Pasted ncu output, which the path `-` reads."}
        if self.runs_code:
            properties["working_directory"] = {**_STRING, "description": "By default the server's."}
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    def build_command_line(self, arguments: Mapping[str, Any]) -> list[str]:
        """`arguments` must satisfy the schema. No value can be parsed as an option."""
        options, operands = [], list(arguments.get("program", ()))
        for name, parameter in self._get_parameters().items():
            if name not in arguments:
                continue
            value = arguments[name]
            values = value if isinstance(value, list) else [value]
            if not isinstance(parameter, click.Option):
                operands += values
            elif parameter.is_flag:
                options += parameter.opts[:1] if value else parameter.secondary_opts[:1]
            else:
                options += [f"{max(parameter.opts, key=len)}={item}" for item in values]
        if "bundled_kernel" in arguments:
            options.append(arguments["bundled_kernel"])
        return [*self.path, *options, "--", *operands]

    def _get_parameters(self) -> dict[str, click.Parameter]:
        hidden = _HIDDEN_OPTIONS if self.runs_code else _HIDDEN_OPTIONS + _EXECUTABLE_OPTIONS
        takes_program = isinstance(self.command, ProgramCommand)
        return {
            name: parameter
            for parameter in self.command.params
            if (name := max(parameter.opts, key=len).lstrip("-").replace("-", "_")) not in hidden
            and not (takes_program and isinstance(parameter, click.Argument))
        }


def load_tools() -> dict[str, CommandTool]:
    tools = []
    for name in _COMMANDS + _CODE_RUNNING_COMMANDS:
        command = import_module(f"cutlt_ncu.cli.{name}").command
        if isinstance(command, click.Group):
            tools += [CommandTool((name, key), subcommand) for key, subcommand in command.commands.items()]
        else:
            tools.append(CommandTool((name,), command))
    return {tool.name: tool for tool in tools}


def _build_property(parameter: click.Parameter) -> Schema:
    schema: Schema
    if isinstance(parameter.type, click.Choice):
        schema = {"enum": list(parameter.type.choices)}
    elif isinstance(parameter, click.Option) and parameter.is_flag:
        schema = {"type": "boolean"}
    else:
        names = (name for kind, name in _SCALAR_TYPES.items() if isinstance(parameter.type, kind))
        schema = {"type": next(names, "string")}
    if parameter.multiple or parameter.nargs == -1:
        schema = {"type": "array", "items": schema}
    if isinstance(parameter.default, str | int | float) and parameter.default is not False:
        schema["default"] = parameter.default
    parts = [parameter.metavar, parameter.help if isinstance(parameter, click.Option) else None]
    if description := ": ".join(filter(None, parts)):
        schema["description"] = description
    return schema
