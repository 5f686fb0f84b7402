import math

import numpy as np
import pytest
from support.mapping import ORIGIN, RANGE_MAX, ROBOT, create_scan, get_occupancy, simulate_scan
from support.reference_simulator import create_box_walls

from roundsman.inventory.mapping.grid import ASSUMED_FREE, SHADOW, UNKNOWN
from roundsman.inventory.mapping.mapper import Mapper, MapperConfig
from roundsman.inventory.mapping.missing_returns import (
    MissingReturnFilter,
    remove_missing_returns,
)
from roundsman.inventory.mapping.missing_sectors import MissingReturnConfig

MISSING_VALUES = [math.inf, 0.0, math.nan, RANGE_MAX]
ROOM = create_box_walls(-3, -3, 3, 3)


def create_mapper(assume_open=False):
    return Mapper(ROBOT, 0.1, config=MapperConfig().with_assume_open(assume_open))


def simulate_dark_sector(half_angle_degrees, missing_value=math.inf):
    """Return a scan of `ROOM` with one beam per degree and no returns around the forward direction."""
    scan = simulate_scan(ROOM, ORIGIN, beam_count=360)
    scan.ranges[np.arange(-half_angle_degrees, half_angle_degrees + 1)] = missing_value
    return scan


def test_removal_replaces_each_missing_value_with_nan_in_a_copy():
    scan = create_scan([2.0, *MISSING_VALUES, 0.995 * RANGE_MAX])
    np.testing.assert_array_equal(remove_missing_returns(scan).ranges, [2.0] + [math.nan] * 5)
    assert scan.ranges[1] == math.inf


@pytest.mark.parametrize(
    ("missing_value", "assume_open", "expected"),
    [
        (math.inf, False, True),
        (RANGE_MAX, False, True),
        (0.0, False, False),
        (math.nan, False, False),
        (0.0, True, True),
    ],
)
def test_first_scan_without_returns_needs_maximum_range_or_assume_open(missing_value, assume_open, expected):
    scan_filter = MissingReturnFilter(ROBOT.radius, MissingReturnConfig(assume_open=assume_open))
    assert scan_filter.accept_scan(create_scan([missing_value] * 360)) == expected


@pytest.mark.parametrize(("return_count", "expected"), [(20, True), (180, False)])
def test_scan_without_returns_is_accepted_only_after_few_returns(return_count, expected):
    scan_filter = MissingReturnFilter(ROBOT.radius)
    assert scan_filter.accept_scan(create_scan([9.0] * return_count + [math.inf] * (360 - return_count)))
    for _ in range(2):  # the check is idempotent
        assert scan_filter.accept_scan(create_scan([math.inf] * 360)) == expected


@pytest.mark.parametrize("missing_value", MISSING_VALUES)
def test_dark_sector_between_near_walls_becomes_shadow(missing_value):
    mapper = create_mapper()
    classified_scan = mapper.update(ORIGIN, simulate_dark_sector(30, missing_value))
    assert np.isnan(classified_scan.ranges[0])
    assert get_occupancy(mapper.maps, 0.85, 0.05) == SHADOW
    assert get_occupancy(mapper.maps, 2.0, 0.05) == UNKNOWN


@pytest.mark.parametrize("missing_value", MISSING_VALUES)
def test_sector_between_walls_receding_out_of_range_is_open(missing_value):
    scan = simulate_scan(create_box_walls(-2, -2, 30, 2), ORIGIN)
    scan.ranges[np.isinf(scan.ranges)] = missing_value
    mapper = create_mapper()
    assert mapper.update(ORIGIN, scan).ranges[0] == math.inf
    assert get_occupancy(mapper.maps, 6.0, 0.05) == ASSUMED_FREE
    assert SHADOW not in mapper.maps.occupancy


def test_narrow_sector_creates_no_shadow():
    mapper = create_mapper()
    assert np.isnan(mapper.update(ORIGIN, simulate_dark_sector(3)).ranges[0])
    assert SHADOW not in mapper.maps.occupancy


def test_dark_sector_is_open_with_assume_open():
    mapper = create_mapper(assume_open=True)
    assert mapper.update(ORIGIN, simulate_dark_sector(30)).ranges[0] == math.inf
    assert get_occupancy(mapper.maps, 2.0, 0.05) == ASSUMED_FREE


def test_mapped_wall_behind_dark_sector_overrides_assume_open():
    mapper = create_mapper(assume_open=True)
    mapper.update(ORIGIN, simulate_scan(ROOM, ORIGIN))
    assert np.isnan(mapper.update(ORIGIN, simulate_dark_sector(30)).ranges[0])
    assert get_occupancy(mapper.maps, 4.0, 0.05) == UNKNOWN


def test_returning_beams_clear_shadow():
    mapper = create_mapper()
    mapper.update(ORIGIN, simulate_dark_sector(30))
    assert SHADOW in mapper.maps.occupancy
    mapper.update(ORIGIN, simulate_scan(ROOM, ORIGIN))
    assert SHADOW not in mapper.maps.occupancy
