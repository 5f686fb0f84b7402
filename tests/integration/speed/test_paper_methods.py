"""The paper's Q-learning and its fixed-speed baseline on the simulator."""

import functools

from support.vehicle_models import create_vehicle

from roundsman.speed.controllers.fixed_speed import FixedSpeedController
from roundsman.speed.controllers.q_learning import QLearningController
from roundsman.speed.lap import find_best_lap
from roundsman.speed.pipelines.factory import learn_in_lockstep


def learn_until_finished(create_controller):
    vehicle = create_vehicle()
    controller = create_controller(vehicle.handshake)
    laps = learn_in_lockstep(vehicle, controller, 150)
    assert controller.is_finished
    assert laps[2].throttle[1] == laps[1].throttle[1] + 5
    return laps


def count_flips(laps):
    return sum(lap.flipped for lap in laps)


def test_methods_on_simple_track_rank_as_in_paper():
    fixed_speed_laps = learn_until_finished(FixedSpeedController)
    equation_2_laps = learn_until_finished(functools.partial(QLearningController, equation=2))
    equation_3_laps = learn_until_finished(QLearningController)
    assert count_flips(fixed_speed_laps) == 1
    assert find_best_lap(equation_2_laps).duration < find_best_lap(fixed_speed_laps).duration
    assert count_flips(equation_3_laps) < count_flips(equation_2_laps)
