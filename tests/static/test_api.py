import numpy as np
import pytest

import cutlt_ncu
from cutlt_ncu.errors import InputError
from cutlt_ncu.model import Message
from cutlt_ncu.render.message import format_message


def test_file_and_kernel_object_give_the_same_analysis(kernels):
    x, progress = np.empty(65536, np.float32), []
    from_object = cutlt_ncu.inspect(kernels.double, args=[x, x, 16], progress=progress.append)
    assert from_object == cutlt_ncu.inspect(f"{kernels.__file__}:double", args=["f32[65536]", x, "16"])
    assert from_object.kernels[0].findings[0].change.startswith("`tile=1024`: loads 32-bit → 128-bit.")
    assert progress == ["Compiling a fix for narrow_access"]


def test_bundled_kernel_takes_a_shape_tuple(compiler):
    (kernel,) = cutlt_ncu.inspect("matmul", shape=(256, 512, 128), dtype="bf16", fixes=False).kernels
    assert "bf16[256,512]" in kernel.arguments


@pytest.mark.parametrize(
    ("target", "options", "expected"),
    [
        (len, {}, "got builtin_function"),
        ("kernel.cu", {}, "Cannot read kernel.cu"),
        ("missing.py", {}, "missing.py: no such file"),
        ("k.py", {"args": "f32[4]"}, "not a string"),
        (__file__, {"args": [(1, np.float16)]}, "Pass its name in that file"),
        ("k.py", {"grid": (1, 2, 3, 4)}, "--grid takes"),
        ("matmul", {"grid": 4}, "--grid is only for your own kernel"),
    ],
)
def test_invalid_input_raises(target, options, expected):
    with pytest.raises(InputError, match=expected):
        cutlt_ncu.inspect(target, **options)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([("a.py", 3)], "On line 3,"),
        ([("a.py", 3), ("a.py", 4)], "On lines 3, 4,"),
        ([("a.py", 3), ("b.py", 4)], "On `a.py` line 3, `b.py` line 4,"),
    ],
)
def test_source_edit_text(lines, expected):
    message = Message(
        "inspect.rewrite_statements", lines=lines, replacements={"astype": "_0", "/": "f(_0, _1)"}
    )
    assert format_message(message) == f"{expected} remove `astype` and replace `/` with `f(x, y)`"


def test_bare_directory_name_is_a_cache_unless_it_names_a_bundled_kernel(compiler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cache", "saxpy"):
        (tmp_path / name).mkdir()
    with pytest.raises(InputError, match="cache has no compiled Triton kernels"):
        cutlt_ncu.inspect("cache")
    assert cutlt_ncu.inspect("saxpy", fixes=False).kernels[0].language == "cutile"
