from concurrent.futures import ThreadPoolExecutor

import pytest

from cutlt_ncu.collect.run_files import get_program_name, reserve_stem
from cutlt_ncu.errors import InputError


@pytest.mark.parametrize(
    ("program", "name"),
    [
        ("./build/my_app --size 4", "my_app"),
        ("./a.out in.py", "a"),
        ("/usr/bin/python3.12 -u src/train.py --config c.py", "train"),
        ("python -m bench", "bench"),
        ("torchrun --nproc-per-node 2 train.py", "train"),
    ],
)
def test_program_names(program, name):
    assert get_program_name(program.split()) == name


def test_concurrent_runs_get_unused_stems(tmp_path):
    (tmp_path / "app.ncu-repz").write_text("earlier")

    def reserve(_):
        with reserve_stem(tmp_path, "app") as stem:
            stem.with_suffix(".md").write_text("advice")
            return stem.name

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(reserve, range(8))) == [f"app-{n}" for n in range(2, 10)]


def test_empty_run_removes_its_directory(tmp_path):
    with reserve_stem(tmp_path / "new", "../%p `x`") as stem:
        assert stem == tmp_path / "new/p_x"
    assert not any(tmp_path.iterdir())


def test_out_dir_that_is_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="--out-dir"), reserve_stem(tmp_path / "file", "app"):
        pass


def test_only_a_new_directory_gets_a_gitignore(tmp_path):
    for directory in (tmp_path, tmp_path / "new"):
        with reserve_stem(directory, "app") as stem:
            stem.with_suffix(".ncu-rep").write_text("report")
    assert list(tmp_path.rglob(".gitignore")) == [tmp_path / "new/.gitignore"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("env TOKEN=secret.py python train.py", "train"),
        ("uv run torchrun --nproc-per-node 2 -m train", "train"),
        ("python ./serve -m secret", "python"),
        ("uv run serve --config secret.py", "uv"),
        ("python -c pass secret.py", "python"),
    ],
)
def test_program_name_is_never_an_argument_of_the_program(command, expected):
    assert get_program_name(command.split()) == expected
