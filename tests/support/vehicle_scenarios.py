"""The named vehicles and tracks of vehicle_scenarios.toml."""

import tomllib
from pathlib import Path

from roundsman.speed.sim.config import VehicleConfig
from support.vehicle_models import (
    VEHICLE_CLASSES,
    build_symmetric_track,
    create_curve,
    create_straight,
    create_switch,
)

SCENARIOS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
VEHICLE_CLASS_BY_NAME = {vehicle_class.__name__: vehicle_class for vehicle_class in VEHICLE_CLASSES}


def create_scenario_vehicle(name, voltage_scale=1.0):
    scenario = SCENARIOS[name]
    half_lap = [_create_segment(row) for row in scenario["half_lap"]]
    track = build_symmetric_track(half_lap, scenario.get("segment_count"))
    config = VehicleConfig(**scenario["config"], voltage_scale=voltage_scale)
    return VEHICLE_CLASS_BY_NAME[scenario["vehicle_class"]](track, config, scenario["noise_seed"])


def _create_segment(row):
    if "switch" in row:
        return create_switch()
    return create_curve(**row) if "radius" in row else create_straight(**row)
