"""Shared by the row-wise kernels: tile shapes, and the validation of row indices."""

from cutlt_kernels import KernelError
from cutlt_kernels._tiles import round_up_to_power_of_two
from cutlt_kernels.spec import Array, Case, Config, configs

MAX_ROW_LENGTH = 16384  # the most f32 elements that one block holds in registers


def choose_config(case: Case) -> Config:
    """Choose a tile that holds whole rows if they fit, so that each is read once."""
    width = round_up_to_power_of_two(case["N"])
    return {"TM": max(1, 2048 // width), "TN": width if width <= MAX_ROW_LENGTH else 4096}


def build_search_space(case: Case) -> list[Config]:
    rows = choose_config(case)["TM"] or 1
    return configs(TM=(rows, 2 * rows), occupancy=(None, 4, 8), num_worker_warps=(None, 8, 16))


def generate_indices(generator: Array, case: Case) -> Array:
    return generator.integers(0, case["M"], case["I"])


def validate_indices(name: str, indices: Array, minimum: int, count: int) -> None:
    """Synchronizes with the GPU to read `indices`."""
    actual_min, actual_max = int(indices.min()), int(indices.max())
    if actual_min < minimum or actual_max >= count:
        raise KernelError(
            f"`{name}` must lie in {minimum}..{count - 1}, but ranges from {actual_min} to {actual_max}."
        )
