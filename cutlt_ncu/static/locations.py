"""The source locations of findings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from cutlt_ncu.model import Finding, Location
from cutlt_ncu.static.source import SourcePosition, shorten_path


def create_location(position: SourcePosition) -> Location:
    return Location(position.file, position.line, position.read_line())


def format_finding_path(finding: Finding, format_path: Callable[[str], str] = shorten_path) -> Finding:
    location = finding.location
    return replace(finding, location=location and replace(location, file=format_path(location.file)))
