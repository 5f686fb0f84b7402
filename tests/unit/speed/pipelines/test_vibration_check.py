import pytest
from support.vehicle_models import create_vehicle

from roundsman.speed.pipelines.vibration_check import BENCHMARK_GAPS, VibrationCheck, estimate_gap


def run_check(vehicle, max_duration=120):
    check = VibrationCheck()
    check.drive_vehicle(vehicle, max_duration, lambda reading: None)
    return check.get_summary()


@pytest.mark.parametrize(
    "config",
    [{"vibration": 0}, {"vibration": 1.5}, {"vibration": 3, "markers": False}, {"kind": "slot_car"}],
    ids=str,
)
def test_vibration_is_measured_under_critical_roll(config):
    vehicle = create_vehicle(**config)
    summary = run_check(vehicle)
    assert summary.vibration == pytest.approx(vehicle.config.vibration, rel=0.2, abs=0.2)
    assert vehicle.peak_roll < vehicle.config.critical_roll
    assert vehicle.t < 120


def test_vehicle_without_yaw_rate_stops_after_one_lap():
    vehicle = create_vehicle(vibration=1.5, yaw_sensor=False)
    summary = run_check(vehicle)
    assert summary.drive_noise == pytest.approx(1.5 * vehicle.speed, rel=0.3)
    assert summary.vibration is None
    assert vehicle.position < 0.1


def test_drive_that_reaches_no_curve_measures_nothing():
    assert set(run_check(create_vehicle(), max_duration=5).model_dump().values()) == {None}


def test_gap_is_not_extrapolated_and_scales_with_critical_roll():
    assert estimate_gap(0, 6, has_markers=True) == BENCHMARK_GAPS[0]
    assert estimate_gap(6, 6, has_markers=True) is None
    assert estimate_gap(1.5, 45, has_markers=True) < estimate_gap(1.5, 6, has_markers=True)
