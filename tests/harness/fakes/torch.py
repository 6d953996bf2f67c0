"""A fake PyTorch that shadows any real one. With `torch` in FAKE_GPU it passes NumPy arrays through."""

import json
import os
from types import SimpleNamespace

if not json.loads(os.environ["FAKE_GPU"]).get("torch"):
    raise OSError("libtorch_cuda.so: cannot open shared object file")

backends = SimpleNamespace(cuda=SimpleNamespace(matmul=SimpleNamespace()), cudnn=SimpleNamespace())
compiler = SimpleNamespace(reset=lambda: None)


def from_dlpack(array):
    return array


def compile(function, dynamic):
    return function
