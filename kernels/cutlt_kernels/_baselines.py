"""Baselines: a case's computation in another library, on the same inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cutlt_kernels._arrays import Array
from cutlt_kernels._private_api import set_cupy_tf32

if TYPE_CHECKING:
    from cutlt_kernels._case import Case


@dataclass(frozen=True)
class Baseline:
    """A case's computation in another library. `function` can be passed to `torch.compile`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]  # the case's inputs, in the library's preferred layout

    def __call__(self) -> Any:
        return self.function(*self.arguments)


def create_baseline(case: Case, name: str, module: Any, inputs: Mapping[str, Array]) -> Baseline:
    """Bind `kernel.peers[name]` to `inputs`, which are arrays of `module`.

    Enables the library's process-wide TF32 mode if the dtype is tf32, and disables it otherwise.
    """
    is_torch = name.startswith("torch")
    if is_torch:
        module.backends.cuda.matmul.allow_tf32 = module.backends.cudnn.allow_tf32 = case.dtype == "tf32"
        module.backends.cudnn.benchmark = True  # select cuDNN's algorithm by timing, not by heuristics
    elif module.__name__ == "cupy":
        set_cupy_tf32(case.dtype == "tf32")

    def convert_input(input_name: str, array: Array) -> Any:
        operand = case.kernel.inputs[input_name]
        if is_torch and (order := operand.torch_axis_order):
            return array.permute(order).contiguous().permute([order.index(axis) for axis in sorted(order)])
        return array.tolist() if operand.as_list else array

    function, options = case.kernel.peers[name], dict(case.options)
    arguments = tuple(convert_input(*item) for item in inputs.items())
    return Baseline(lambda *arrays: function(module, *arrays, **options), arguments)
