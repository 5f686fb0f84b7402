from roundsman.speed.controllers.q_learning import QLearningController
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import Handshake

HANDSHAKE = Handshake(segment_count=2)


def create_lap(throttle, second_segment_roll):
    return Lap(
        vehicle=HANDSHAKE,
        start="flying",
        t=[0, 1, 2],
        segment=[0, 1, 0],
        roll=[0, second_segment_roll, 0],
        throttle=[throttle] * 3,
    )


def test_q_values_after_three_laps_follow_update_rule():
    controller = QLearningController(HANDSHAKE)
    controller.resume_from_laps([create_lap(50, 1), create_lap(55, 2), create_lap(60, 6.5)])
    assert controller.q_values[:, 10:13].tolist() == [[5, 9.5, 9.5], [5, 5, -10]]
    assert controller.profile.by_segment == [60, 55]
