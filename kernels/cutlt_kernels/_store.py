"""The configurations that `cutlt-ncu tune` stored. One file per case, so concurrent runs do not conflict."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cutlt_kernels._case import Case, Config

SCHEMA = 1


@dataclass(frozen=True)
class StoreEntry:
    """The file that holds the configuration of `case` for one GPU model and compiler."""

    case: Case
    gpu_name: str
    sm_count: int
    compiler: str

    @property
    def key(self) -> dict[str, object]:
        """The file name contains a hash of this dictionary: changing a key orphans every stored file."""
        return {
            "gpu": self.gpu_name,
            "sm_count": self.sm_count,
            "compiler": self.compiler,
            "kernel": self.case.kernel.name,
            "variant": self.case.variant,
            "shape": "x".join(map(str, self.case.shape)),
            "dtype": self.case.dtype,
        }

    @property
    def path(self) -> Path:
        key = self.key
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:12]
        return get_store_directory() / f"{key['kernel']}-{key['shape']}-{key['dtype']}-{digest}.json"

    def load_case(self) -> Case | None:
        """Return `case` with the stored configuration, or None. Raise ValueError if the file is unusable."""
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["schema"] != SCHEMA:
                raise ValueError(f"schema is {stored['schema']}, expected {SCHEMA}")
            return self.case.apply_config(dict(stored["config"]))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, KeyError, TypeError) as error:
            raise ValueError(str(error)) from error

    def format_file(self, config: Config, time_us: float) -> str:
        return (
            json.dumps({"schema": SCHEMA, **self.key, "config": config, "time_us": time_us}, indent=1) + "\n"
        )


def get_store_directory() -> Path:
    cache_directory = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("CUTLT_NCU_TUNED") or Path(cache_directory, "cutlt-ncu/tuned"))
