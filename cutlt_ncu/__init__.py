"""Why is this GPU kernel slow? The cause, the line, the fix and its estimated speedup."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING

from cutlt_ncu.errors import CutltError

if TYPE_CHECKING:
    from cutlt_ncu.api.analyze import analyze
    from cutlt_ncu.api.compare import compare
    from cutlt_ncu.api.inspect import inspect
    from cutlt_ncu.api.metrics import metrics
    from cutlt_ncu.api.profile import profile
    from cutlt_ncu.api.source import source
    from cutlt_ncu.api.trace import trace

__all__ = ["CutltError", "analyze", "compare", "inspect", "metrics", "profile", "source", "trace"]
__version__ = "0.1.0"


def _load_use_case(name: str) -> Callable[..., object]:
    """Wrap the function `name` of `api/NAME.py`, so that the messages in its result are Markdown text."""
    use_case = getattr(import_module(f"{__name__}.api.{name}"), name)

    @wraps(use_case)
    def call(*args: object, **kwargs: object) -> object:
        resolve_messages = import_module(f"{__name__}.render.message").resolve_messages
        try:
            return resolve_messages(use_case(*args, **kwargs))
        except CutltError as error:
            error.partial_result = resolve_messages(error.partial_result)
            raise

    call.__module__ = __name__  # for pickle
    return call


if not TYPE_CHECKING:

    def __getattr__(name):
        if name in __all__:
            return globals().setdefault(name, _load_use_case(name))
        if name == "model":
            return import_module(f"{__name__}.model")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
