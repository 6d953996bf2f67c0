import pytest

from cutlt_ncu.diagnose import diagnose_profile
from cutlt_ncu.model import Launch, Profile
from cutlt_ncu.model.run_record import RunRecord
from cutlt_ncu.render.message import format_message

FILL = "void at::vectorized_elementwise_kernel<4, at::FillFunctor<float>>(int)"


@pytest.mark.parametrize(
    ("launches", "expected"),
    [
        ([("k", 100, 1, 32), ("k", 101, 1, 32), (FILL, 5, 1, 16)], []),
        ([("k", 100, grid, 32) for grid in (1, 2, 4)], []),
        ([("k", 100, grid, 32 * grid) for grid in (1, 2, 4)], ["profile.autotuning_sample"]),
        ([("k", 5, 1, 32), (FILL, 900, 1, 16)], ["profile.startup_sample"]),
        ([("k", 10, 1, 32), ("k", 18, 1, 32)], ["profile.unsteady_sample"]),
    ],
)
def test_unrepresentative_sample_names_top(launches, expected):
    launches = tuple(
        Launch("k", signature, "a", index, {"duration": 1e3 * us, "registers": registers}, (grid, 1, 1))
        for index, (signature, us, grid, registers) in enumerate(launches)
    )
    warnings = diagnose_profile(
        Profile(launches, run_records={"a": RunRecord("complete", sampled=True)})
    ).warnings
    assert [warning.code for warning in warnings] == expected
    assert all("--top" in format_message(warning) for warning in warnings)
    assert not diagnose_profile(Profile(launches)).warnings
