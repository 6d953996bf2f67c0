from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.model import Launch
from cutlt_ncu.model.grouping import SPLIT_DIFFERENCE_NS, SPLIT_RATIO, group_launches


def group_durations(microseconds):
    launches = [Launch("k", "k()", "f", i, {"duration": 1e3 * value}) for i, value in enumerate(microseconds)]
    return [[each.metrics["duration"] / 1e3 for each in group.launches] for group in group_launches(launches)]


@pytest.mark.parametrize(
    ("microseconds", "expected"),
    [
        ([200, 2500], [[2500], [200]]),
        ([100, 101, 99, 5000, 102], [[5000], [99, 100, 101, 102]]),
        ([10, 11, 98, 100, 102, 900, 1000], [[900, 1000], [98, 100, 102], [10, 11]]),
        ([1.5, 2, 7], [[1.5, 2, 7]]),
        ([100, 180], [[100, 180]]),
    ],
)
def test_durations_beyond_split_ratio_are_separate_groups(microseconds, expected):
    assert group_durations(microseconds) == expected


def test_smooth_series_splits_into_few_groups():
    assert 3 <= len(group_durations(range(10, 1001, 2))) <= 8


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=40))
def test_groups_partition_the_launches_into_narrow_ranges(microseconds):
    groups = sorted(group_durations(microseconds))
    assert [value for group in groups for value in group] == sorted(microseconds)
    assert all(first[-1] < second[0] for first, second in pairwise(groups))
    for group in groups:
        assert group[-1] < SPLIT_RATIO * group[0] or 1e3 * (group[-1] - group[0]) < SPLIT_DIFFERENCE_NS


def test_representative_of_two_launches_is_the_slower():
    [group] = group_launches(Launch("k", "k()", "f", i, {"duration": ns}) for i, ns in enumerate([2e5, 1e5]))
    assert (group.median.index, group.total_ns) == (0, 3e5)


def test_signature_and_device_identify_a_group():
    keys = [("k<add>()", 0), ("k<mul>()", 0), ("k<add>()", 1), ("k<add>()", 0)]
    launches = [Launch("k", name, "f", i, {}, device_id=device) for i, (name, device) in enumerate(keys)]
    assert [group.count for group in group_launches(launches)] == [2, 1, 1]
