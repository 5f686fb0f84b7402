import math

import numpy as np
import pytest

from roundsman.inventory import Antenna, Read, Robot
from roundsman.inventory.rfid.reader_monitor import ReaderMonitor

DT = 0.1
SPEED = 0.5
TAG_POSITIONS = np.arange(0, 60, 0.1)


def drive_along_aisle(monitor, end_x, get_reads, is_repeating=True):
    """Drive from x = 0 to `end_x`, and pass `get_reads(x)` to `monitor` at each step."""
    for step in range(round(end_x / (SPEED * DT))):
        x = step * SPEED * DT
        monitor.update(step * DT, (x, 0.0, 0.0), get_reads(x), DT, is_repeating)


def read_tags_near(x, tag_positions=TAG_POSITIONS, port=1, read_range=1.0):
    return [
        Read(f"{position:.1f}", antenna=port)
        for position in tag_positions[abs(tag_positions - x) < read_range]
    ]


def read_until_outage(x):
    return read_tags_near(x) if x < 5 else []


def test_aisle_without_tags_is_not_an_outage():
    tag_positions = TAG_POSITIONS[(TAG_POSITIONS < 5) | (TAG_POSITIONS > 15)]
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, 20, lambda x: read_tags_near(x, tag_positions))
    assert monitor.get_outages() == []
    assert monitor.pop_uncovered_path() == []


def test_silence_with_two_abrupt_edges_is_an_outage_whose_path_is_returned_once():
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, 12, lambda x: [] if 5 <= x < 10 else read_tags_near(x))
    [outage] = monitor.get_outages()
    assert (outage.port, outage.duration) == (1, pytest.approx(5 / SPEED, abs=2 * DT))
    path = monitor.pop_uncovered_path()
    assert (path[0][0], path[-1][0]) == pytest.approx((5, 10), abs=0.35)
    assert monitor.pop_uncovered_path() == []


@pytest.mark.parametrize(("end_x", "expected"), [(6, None), (8, 1)])
def test_abrupt_silence_makes_port_suspect_after_check_delay(end_x, expected):
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, end_x, read_until_outage)
    assert monitor.find_suspect_port() == expected


@pytest.mark.parametrize(("end_x", "expected"), [(12, False), (17, True)])
def test_recording_that_ends_in_long_abrupt_silence_has_unresolved_outage(end_x, expected):
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, end_x, read_until_outage)
    assert monitor.has_unresolved_outage() == expected


def test_gradual_silence_is_unverified_but_not_suspect():
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, 12, lambda x: read_tags_near(x, TAG_POSITIONS[:50]))
    assert monitor.find_suspect_port() is None
    assert monitor.find_unverified_port() == 1


def test_silence_at_positions_with_earlier_reads_makes_port_suspect():
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, 5, lambda x: read_tags_near(x, read_range=0.2))  # too few tags for an edge
    for step in range(100):
        monitor.update(10 + step * DT, (5 - step * SPEED * DT, 0.0, math.pi), [], DT, True)
    assert monitor.find_suspect_port() == 1


def test_confirmed_outage_fails_port_until_next_read():
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, 8, read_until_outage)
    monitor.confirm_outage(1)
    assert monitor.failed_ports == [1]
    assert monitor.find_suspect_port() is None
    monitor.update(16.0, (8.0, 0.0, 0.0), [Read("8.0", antenna=1)], DT, True)
    assert monitor.failed_ports == []
    assert len(monitor.get_outages()) == 1


def test_reference_poses_are_separate_and_nearest_first():
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(monitor, 8, read_until_outage)
    nearest, second = monitor.find_reference_poses(1, (8.0, 0.0, 0.0))
    assert second[0] + 2 <= nearest[0] < 5


@pytest.mark.parametrize(("end_x", "expected"), [(15, None), (30, 2)])
def test_configured_port_without_reads_becomes_suspect_while_other_port_reads(end_x, expected):
    monitor = ReaderMonitor(Robot(antennas=[Antenna(y=0.1), Antenna(y=-0.1)]))
    drive_along_aisle(monitor, end_x, read_tags_near)
    assert sorted(monitor.ports) == [1, 2]
    assert monitor.find_suspect_port() == expected


@pytest.mark.parametrize(("end_x", "tag_count", "expected"), [(20, 100, None), (40, 99, None), (40, 100, 1)])
def test_non_repeating_reader_is_reported_only_for_outlying_gap(end_x, tag_count, expected):
    monitor = ReaderMonitor(Robot())
    drive_along_aisle(
        monitor, end_x, lambda x: [Read(str(x), antenna=1)] if x < 5 else [], is_repeating=False
    )
    assert monitor.find_suspect_port() is None
    assert monitor.find_port_with_outlying_gap(tag_count) == expected
