import math

import numpy as np
import pytest
from numba.core import event
from support.reference_simulator import ReferenceSimulator, create_box_walls

from roundsman.errors import InputError
from roundsman.inventory import Antenna, Pilot, Read, Robot, Scan
from roundsman.inventory.mapping.grid import COVERED_PROXIMITY, world_to_cell
from roundsman.inventory.status import PilotState

ROBOT = Robot()


def create_moving_pilot(policy="planner", **options):
    simulator = ReferenceSimulator(ROBOT, create_box_walls(0, 0, 12, 12), start=(6, 6, 0))
    pilot = Pilot(ROBOT, policy, **options)
    assert simulator.run(pilot, time_limit=4).linear > 0.1
    return simulator, pilot


@pytest.mark.parametrize("policy", ["planner", "srrl"])
@pytest.mark.parametrize(
    ("fault", "expected_reason"),
    [
        ({"ranges": [math.nan] * 180}, "no usable ranges"),
        ({"ranges": [0.0] * 180}, "no usable ranges"),
        ({"ranges": [-math.inf] * 180}, "no usable ranges"),
        ({"ranges": [math.inf] * 180}, "no usable ranges"),
        ({"ranges": [9.0] * 180}, "no usable ranges"),
        ({"ranges": [0.15] * 180}, "no usable ranges"),
        ({"ranges": []}, "no usable ranges"),
        ({"range_max": math.nan}, "no usable ranges"),
        ({"angle_increment": 0}, "angle"),
        ({"angle_min": math.nan}, "angle"),
        ({"pose": (math.nan, 6, 0)}, "pose is not finite"),
        ({"pose": (6, 6, math.inf)}, "pose is not finite"),
        ({"pose": (1e300, 6, 0)}, "too far"),
        ({"t": math.nan}, "time"),
        ({"t": 1.0}, "time"),
        ({"t": 5.0}, "too slowly"),
    ],
)
def test_invalid_readings_stop_robot_until_valid_ones_arrive(policy, fault, expected_reason):
    simulator, pilot = create_moving_pilot(policy)
    scan_fields = {key: value for key, value in fault.items() if key not in ("t", "pose")}
    scan = simulator.get_scan()._replace(**scan_fields)
    t = fault.get("t", simulator.t + 0.1)
    command = pilot.step(t, fault.get("pose", simulator.get_pose()), scan, [Read("AB", -50)])
    assert command[:3] == (0, 0, False)
    assert expected_reason in command.reason
    assert "AB" in pilot.tags
    simulator.t += 0.2
    command = simulator.run(pilot, time_limit=simulator.t + 2)
    assert abs(command.linear) + abs(command.angular) > 0.1
    assert not command.reason


def test_obstacle_appearing_ahead_causes_no_collision():
    simulator, pilot = create_moving_pilot()
    x, y = simulator.position + 0.75 * np.array([math.cos(simulator.yaw), math.sin(simulator.yaw)])
    simulator.walls = np.vstack([simulator.walls, create_box_walls(x - 0.15, y - 0.15, x + 0.15, y + 0.15)])
    simulator.run(pilot, time_limit=15)
    assert simulator.min_clearance > 0


def test_step_with_other_number_types_compiles_no_kernel():
    simulator, pilot = create_moving_pilot()
    scan = Scan(simulator.get_scan().ranges.tolist(), np.float32(-math.pi), np.float32(math.tau / 180), 0, 8)
    with event.install_recorder("numba:compiler_lock") as recorder:
        command = pilot.step(np.float32(simulator.t + 0.1), np.float32(simulator.get_pose()), scan)
    assert command.linear > 0
    assert recorder.buffer == []


def test_end_passes_through_stopping_to_done():
    simulator, pilot = create_moving_pilot()
    assert pilot.state is PilotState.COVERING
    pilot.end()
    assert (pilot.state, pilot.stop_reason) == (PilotState.STOPPING, None)
    assert simulator.run(pilot) == (0, 0, True, "time_limit")
    assert pilot.state is PilotState.DONE
    assert [problem.code for problem in pilot.get_problems()] == ["coverage_incomplete"]


def test_directional_antenna_covers_only_cells_in_its_beam():
    simulator = ReferenceSimulator(ROBOT, create_box_walls(-3, -3, 3, 3), start=(0, 0, 0))
    pilot = Pilot(Robot(antennas=[Antenna(y=0.15, yaw=math.pi / 2, beamwidth=1.17)]))
    pilot.step(0.0, (0, 0, 0), simulator.get_scan())
    cells = [world_to_cell(pilot.maps, x, y) for x, y in [(0, 1.0), (0, -0.5), (0.8, 0.15), (0.2, 0.8)]]
    assert [pilot.maps.antenna_proximity[cell] >= COVERED_PROXIMITY for cell in cells] == [
        True,
        False,
        False,
        True,
    ]


def test_robot_inside_keep_out_zone_stands_still():
    simulator = ReferenceSimulator(ROBOT, create_box_walls(0, 0, 5, 4))
    command = simulator.run(Pilot(ROBOT, keep_out=[[(0, 0), (3, 0), (0, 3)]]), time_limit=3)
    assert command == (0, 0, False, "the robot is inside a keep-out zone")


def test_large_pose_jump_with_keep_out_zones_stops_as_lost():
    simulator, pilot = create_moving_pilot(keep_out=[[(0, 0), (1, 0), (1, 1)]])
    simulator.frame = (-3.0, 0.0, 0.0)
    assert simulator.run(pilot) == (0, 0, True, "lost")


def test_keep_out_zone_with_two_corners_is_rejected():
    with pytest.raises(InputError, match="three or more corners"):
        Pilot(ROBOT, keep_out=[[(0, 0), (3, 0)]])


def test_unaided_planner_is_rejected():
    with pytest.raises(InputError, match="unaided"):
        Pilot(ROBOT, unaided=True)
