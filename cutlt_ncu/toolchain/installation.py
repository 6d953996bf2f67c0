"""How to add a missing GPU package to the environment of the running interpreter."""

import sys
from pathlib import Path


def format_install_advice(pip_advice: str) -> str:
    """Return `pip_advice`, unless `install.sh --analysis-only` created this environment.

    The `pip` on the user's PATH does not install into that environment.
    """
    marker = Path(sys.prefix, "made-by-install.sh")
    if sys.platform != "darwin" and marker.is_file() and b"analysis-only" in marker.read_bytes().split():
        return (
            "This installation is analysis-only. "
            "To add the compiler and CuPy, run `./install.sh --full` in a checkout of cutlt-ncu."
        )
    return pip_advice
