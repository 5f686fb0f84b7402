import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from roundsman.core.jit import allocating_kernel, inline_kernel, kernel, outlined_kernel


class Grid(NamedTuple):
    values: np.ndarray
    scale: float


class GridPair(NamedTuple):
    first: Grid
    second: Grid


@outlined_kernel
def get_scaled_value(grid, index):
    if index >= len(grid.values):
        raise IndexError("index is out of range")
    return grid.values[index] * grid.scale


@inline_kernel
def sum_alternately(grid, other, count):
    """Starts with a loop and reassigns its arguments, so these need their stack slots."""
    while count > 4:
        count -= 1
    total = 0.0
    for index in range(count):
        total += get_scaled_value(grid, index) - 0.5 * get_scaled_value(other, index)
        grid, other = other, grid
    return total


def sum_pair(pair, count):
    first = pair.first
    if count % 2:
        return sum_alternately(first, pair.second, count)
    return sum_alternately(pair.second, first, count)


def list_sums(pair, count):
    sums = np.empty(count)
    for index in range(count):
        sums[index] = sum_alternately(pair.first, pair.second, index)
    return sums


@pytest.fixture(autouse=True)
def use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def create_pair(seed, length=4):
    rng = np.random.default_rng(seed)
    return GridPair(Grid(rng.random(length), 2.0), Grid(rng.random(length), 3.0))


@pytest.mark.parametrize(("decorator", "function"), [(kernel, sum_pair), (allocating_kernel, list_sums)])
def test_compiled_and_cached_kernels_match_python(decorator, function):
    for expected_hit_count in (0, 1):
        dispatcher = decorator(function)
        for count in range(8):
            pair = create_pair(count)
            reference_count = sys.getrefcount(pair.first.values)
            np.testing.assert_array_equal(dispatcher(pair, count), function(pair, count))
            assert sys.getrefcount(pair.first.values) == reference_count
        with pytest.raises(IndexError, match="index is out of range"):
            dispatcher(create_pair(0, length=1), 3)
        assert len(dispatcher.stats.cache_hits) == expected_hit_count


def test_constant_argument_adds_no_signature():
    increment = kernel(lambda value: value + 1)
    get_five = numba.njit(lambda: increment(1) + increment(2))
    assert (get_five(), increment(3)) == (5, 4)
    assert len(increment.signatures) == 1
