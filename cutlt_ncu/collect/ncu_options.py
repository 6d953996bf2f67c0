"""Build ncu's command line. ncu rejects a repeated option, so a user's option replaces the default."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cutlt_ncu.collect.kernel_filter import build_exact_name_regex, build_signature_regex
from cutlt_ncu.collect.timing import TIMING_METRICS
from cutlt_ncu.collect.top_plan import TopPlan
from cutlt_ncu.errors import InputError

DEFAULT_LAUNCH_CAP = 64
FIRST_TWO_INVOCATIONS = ":::1|2"
_LONG_NAMES = {
    "-k": "--kernel-name",
    "-c": "--launch-count",
    "-s": "--launch-skip",
    "-o": "--export",
    "-i": "--import",
}
_COMMON = {"--clock-control": "none", "--target-processes": "all"}  # before 2023.3, ncu omits child processes
_FULL = {"--set": "full", "--import-source": "yes", **_COMMON}
_TIMING = {"--metrics": ",".join(TIMING_METRICS), "--cache-control": "none", **_COMMON}
_SKIP_OPTIONS = {"--launch-skip", "--launch-skip-before-match"}
# These select launches from later in the run, where the first two invocations would match nothing.
_WINDOW_OPTIONS = {*_SKIP_OPTIONS, "--nvtx-include", "--range-filter", "--profile-from-start"}
# The timing run must measure every launch, in one pass.
_EXCLUDED_FROM_TIMING = {
    *_SKIP_OPTIONS,
    *("--set", "--section", "--metrics", "--import-source", "--replay-mode"),
    *("--launch-count", "--kernel-id", "--kill"),
}
_EXCLUDED_FROM_RANGES = {"--import-source", "--kernel-name", "--kernel-name-base", "--kernel-id"}
_MEASUREMENT_OPTIONS = {*_FULL, *_TIMING, "--section", "--source-folders"} - {"--target-processes"}
_KNOWN_OPTIONS = {
    *_LONG_NAMES.values(),
    *_FULL,
    *_TIMING,
    *_WINDOW_OPTIONS,
    *_EXCLUDED_FROM_TIMING,
    *_EXCLUDED_FROM_RANGES,
    "--nvtx",
}


@dataclass(frozen=True)
class NcuOption:
    name: str  # the long name, in full
    arguments: tuple[str, ...]  # as it goes on the command line

    @property
    def value(self) -> str:
        if len(self.arguments) > 1:
            return self.arguments[-1]
        word = self.arguments[0]
        return word.partition("=")[2] if word.startswith("--") else word[2:]


NcuOptions = tuple[NcuOption, ...]


def parse_user_options(arguments: Iterable[str]) -> NcuOptions:
    """Read `--ncu-arg` values: `--set=basic`, `--set basic` as one value or two, `-c5`, `--launch-c 5`."""
    options: list[NcuOption] = []
    for word in (word for argument in arguments for word in _split_argument(argument)):
        if word.startswith(("-", "@")):
            options.append(NcuOption(_expand_option_name(word), (word,)))
        elif options and not options[-1].value:
            options[-1] = NcuOption(options[-1].name, (*options[-1].arguments, word))
        else:
            raise InputError(
                f"--ncu-arg {word!r} follows no option, so ncu would parse it as the program.\n"
                "Write each as --ncu-arg=--option=value."
            )
    if find_option(options, "--export") or find_option(options, "--import"):
        raise InputError(
            "--ncu-arg cannot name the report file.\n"
            "Choose its directory with --out-dir, or read a saved report with `cutlt-ncu analyze`."
        )
    return tuple(options)


def find_option(options: Iterable[NcuOption], name: str) -> NcuOption | None:
    return next((option for option in options if option.name == name), None)


def build_sample_options(user_options: NcuOptions, kernel_regex: str | None, launch_cap: int) -> NcuOptions:
    """Every section, for the first two launches of each signature and launch configuration."""
    defaults = {
        **_FULL,
        **_build_filter(user_options, kernel_regex),
        "--kernel-id": FIRST_TWO_INVOCATIONS,
        "--launch-count": str(launch_cap),
    }
    if _selects_window(user_options):
        del defaults["--kernel-id"]
    return _merge_options(defaults, user_options)


def build_timing_options(user_options: NcuOptions) -> NcuOptions:
    """The duration of every launch, with the caches as the program leaves them."""
    kept = tuple(option for option in user_options if option.name not in _EXCLUDED_FROM_TIMING)
    return _merge_options({**_TIMING, **_build_filter(user_options, None)}, kept)


def build_top_options(user_options: NcuOptions, plan: TopPlan, launch_cap: int) -> NcuOptions:
    """Every section, for the launches that `plan` selects."""
    defaults = {
        **_FULL,
        "--kernel-name-base": "mangled",
        "--kernel-name": f"regex:{build_exact_name_regex(plan.mangled_names)}",
        "--launch-count": str(launch_cap),
    }
    if not _selects_window(user_options):  # else the timing run's invocation numbers do not apply
        if plan.invocations:
            defaults["--kernel-id"] = f":::^({'|'.join(map(str, plan.invocations))})$"
        else:
            defaults["--launch-skip"] = str(plan.skip_count)
    return _merge_options(defaults, tuple(o for o in user_options if o.name != "--kernel-name-base"))


def build_profiler_range_options(user_options: NcuOptions) -> NcuOptions:
    """Every section, for the launches between cudaProfilerStart and cudaProfilerStop."""
    return _merge_options({**_FULL, "--profile-from-start": "off"}, user_options)


def selects_every_launch(user_options: NcuOptions) -> bool:
    """Whether no option can change which launches ncu counts, so that another tool can count them."""
    return all(option.name in _MEASUREMENT_OPTIONS for option in user_options)


def get_launch_cap(options: NcuOptions) -> int | None:
    option = find_option(options, "--launch-count")
    return (int(option.value) or None) if option and option.value.isdecimal() else None


def _build_filter(user_options: NcuOptions, kernel_regex: str | None) -> dict[str, str]:
    """By default ncu matches, and counts invocations, by a name without template arguments."""
    if find_option(user_options, "--kernel-name"):  # written for ncu's default name base
        return {}
    return {
        "--kernel-name-base": "demangled",
        "--kernel-name": f"regex:{build_signature_regex(kernel_regex)}",
    }


def _selects_window(user_options: NcuOptions) -> bool:
    return any(option.name in _WINDOW_OPTIONS for option in user_options)


def build_command_line(ncu: Path, options: NcuOptions, report: Path, program: Sequence[str]) -> list[str]:
    first, *arguments = program
    if first.startswith(("-", "@")):  # ncu would read an option or a response file
        first = f"./{first}"
    export = str(report.absolute()).replace("%", "%%")  # ncu expands %h, %p and %i
    words = [word for option in options for word in option.arguments]
    return [str(ncu), *words, "-o", export, first, *arguments]


def _merge_options(defaults: Mapping[str, str], user_options: NcuOptions) -> NcuOptions:
    if (mode := find_option(user_options, "--replay-mode")) and mode.value.endswith("range"):
        defaults = {name: value for name, value in defaults.items() if name not in _EXCLUDED_FROM_RANGES}
    return (
        *(
            NcuOption(name, (name, value))
            for name, value in defaults.items()
            if not find_option(user_options, name)
        ),
        *user_options,
    )


def _split_argument(argument: str) -> list[str]:
    if not re.match(r"-[\w-]+\s", argument):
        return [argument]
    try:
        return shlex.split(argument)
    except ValueError as error:
        raise InputError(f"Cannot read --ncu-arg {argument!r}: {error}.") from error


def _expand_option_name(word: str) -> str:
    if not word.startswith("--"):
        return _LONG_NAMES.get(word[:2], word)
    name = word.partition("=")[0]
    completions = [known for known in _KNOWN_OPTIONS if known.startswith(name)]  # ncu accepts abbreviations
    return completions[0] if len(completions) == 1 else name
