from itertools import groupby

from roundsman.inventory.policy.arbiter import ControllerArbiter


def get_phase_durations(speed, new_tag_count):
    """Return the seconds of each phase of 200 s of straight driving. The policy has the first phase."""
    arbiter = ControllerArbiter()
    is_policy_active = [arbiter.update((speed * t, 0.0, 0.0), new_tag_count, 1.0) for t in range(200)]
    return [len(list(steps)) for _, steps in groupby(is_policy_active)]


def test_new_tags_keep_policy_in_control():
    assert get_phase_durations(speed=0.0, new_tag_count=1) == [200]


def test_moving_policy_without_new_tags_loses_control_after_timeout():
    assert get_phase_durations(speed=0.5, new_tag_count=0)[:2] == [91, 20]


def test_each_standstill_doubles_planner_duration():
    assert get_phase_durations(speed=0.0, new_tag_count=0)[1:6:2] == [20, 40, 80]


def test_new_coverage_keeps_moving_policy_in_control():
    arbiter = ControllerArbiter()
    assert all(arbiter.update((0.5 * t, 0.0, 0.0), 0, 1.0, has_new_coverage=True) for t in range(200))


def test_long_control_resets_planner_duration():
    arbiter = ControllerArbiter()
    is_policy_active = [arbiter.update((0.0, 0.0, 0.0), int(20 < t < 200), 1.0) for t in range(240)]
    assert [len(list(steps)) for _, steps in groupby(is_policy_active)][1:4:2] == [20, 20]


def test_policy_keeps_control_after_each_standstill_that_it_recovers_from():
    recoveries = iter([True, True, False])
    arbiter = ControllerArbiter()
    is_policy_active = [
        arbiter.update((0.0, 0.0, 0.0), 0, 1.0, try_recovery=lambda pose: next(recoveries)) for _ in range(30)
    ]
    assert is_policy_active.index(False) == 1 + 3 * 7
