"""The multipath radio, against the ranges of public measurements."""

import math

import numpy as np
import pytest
from support import radio_measurements as radio

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.factory import build_store


def test_rssi_slope_and_noise_are_in_measured_ranges():
    assert 10 < radio.measure_rssi_slope() < 18
    assert 0.2 < radio.measure_standing_deviation() < 1.1
    deviation, near_correlation, far_correlation = radio.measure_pass_statistics()
    assert 1.3 < deviation < 3.0
    assert near_correlation == pytest.approx(0.85, abs=0.07)
    assert far_correlation < 0.3


def test_moving_reads_tags_that_waiting_does_not():
    def measure_read_fraction(xs):
        return (
            np.isfinite(radio.record_rssi(radio.create_open_world([(0, 2.0)] * 150), xs)).any(axis=0).mean()
        )

    assert measure_read_fraction(np.linspace(-0.7, 0.7, 60)) > measure_read_fraction(np.zeros(60)) + 0.15


def test_low_panel_misses_more_tags_unless_it_points_up():
    def measure_unread_fraction(z, pitch):
        panel = {"yaw": math.pi / 2, "beamwidth": 1.17, "z": z, "pitch": pitch}
        return radio.measure_unread_fractions([0.9], [panel], 300)[0]

    low_fraction = measure_unread_fraction(0.4, 0.0)
    assert low_fraction > measure_unread_fraction(1.2, 0.0) + 0.1
    assert low_fraction > measure_unread_fraction(0.4, -0.6) + 0.1


@pytest.mark.parametrize(
    ("reader", "read_count"), [({}, 50), ({"session": 1}, 5), ({"session": 2}, 1), ({"report_once": True}, 1)]
)
def test_session_limits_reads_of_near_tag_in_five_seconds(reader, read_count):
    rssi = radio.record_rssi(radio.create_open_world([(0, 0.3)] * 9, reader=reader), np.zeros(50))
    assert np.median(np.isfinite(rssi).sum(axis=0)) == read_count


def test_changed_store_keeps_the_other_tags_and_some_are_unreadable():
    first, second = (
        build_store(ScenarioConfig.model_validate({"store": {"area": 150, "changed_tags": fraction}}), 3)
        for fraction in (0.0, 0.09)
    )
    first_rows, second_rows = (
        dict(zip(store.generate_epcs(), store.tags.tolist(), strict=True)) for store in (first, second)
    )
    unchanged_count = sum(second_rows.get(epc) == row for epc, row in first_rows.items())
    assert unchanged_count / len(first_rows) == pytest.approx(0.94, abs=0.005)
    assert len(second_rows.keys() - first_rows.keys()) / len(first_rows) == pytest.approx(0.03, abs=0.005)
    assert 0.98 < first.is_tag_readable.mean() < 1
