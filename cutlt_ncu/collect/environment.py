"""The environment that a user's program inherits."""

from __future__ import annotations

__lazy_modules__ = ["psutil"]

import os

import psutil


def get_user_environment() -> dict[str, str]:
    """Return `os.environ` without the LC_CTYPE that Python sets for itself in the C locale (PEP 538)."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") == "C.UTF-8":
        del environment["LC_CTYPE"]
        if (initial := psutil.Process().environ().get("LC_CTYPE")) is not None:
            environment["LC_CTYPE"] = initial
    return environment
