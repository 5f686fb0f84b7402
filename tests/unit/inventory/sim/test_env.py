import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from roundsman.errors import InputError

ENV_ID = "roundsman/Inventory-v0"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("store", ["paper-simple", "paper-complex", "retail"])
def test_env_passes_gymnasium_checker_and_renders_motion(store):
    env = gymnasium.make(ENV_ID, store=store, beams=64, render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset(seed=0)
    first_frame = env.render()
    for _ in range(10):
        env.step(np.array([0.5, 0.5], np.float32))
    assert first_frame.shape == (512, 512, 3)
    assert (env.render() != first_frame).any()


@pytest.mark.parametrize("autoreset_mode", ["NextStep", "SameStep"])
def test_threaded_vector_env_equals_synchronous_single_envs(autoreset_mode):
    options = {"beams": 32, "racks": 30, "time_limit": 6}
    offset = 37  # the last three environments, which the second thread steps
    vector_env = gymnasium.make_vec(ENV_ID, 40, threads=2, autoreset_mode=autoreset_mode, **options)
    single_envs = gymnasium.make_vec(ENV_ID, 3, "sync", {"autoreset_mode": autoreset_mode}, **options)
    assert vector_env.metadata["autoreset_mode"].value == autoreset_mode
    vector_env.reset(seed=5)
    single_envs.reset(seed=5 + offset)
    truncation_count = 0
    for actions in np.random.default_rng(0).uniform(-1, 1, (40, 40, 2)).astype(np.float32):
        observations, *signals, infos = vector_env.step(actions)
        expected_observations, *expected_signals, expected_infos = single_envs.step(actions[offset:])
        assert observations in vector_env.observation_space
        last_observations = {name: rows[offset:] for name, rows in observations.items()}
        assert data_equivalence(last_observations, expected_observations, exact=True)
        np.testing.assert_array_equal(np.array(signals)[:, offset:], expected_signals)
        np.testing.assert_array_equal(infos["tags_read"][offset:], expected_infos["tags_read"])
        if "final_obs" in expected_infos:
            assert data_equivalence(infos["final_obs"][-1], expected_infos["final_obs"][-1], exact=True)
        _, _, truncated = expected_signals
        truncation_count += truncated.sum()
    assert truncation_count == 9


def test_twentieth_collision_terminates_episode_as_failure():
    env = gymnasium.make(ENV_ID)
    env.reset(seed=1)
    terminated = False
    while not terminated:
        _, reward, terminated, truncated, info = env.step([1.0, 0.0])
    assert (info["collisions"], info["is_success"], truncated) == (20, False, False)
    assert reward == pytest.approx(-0.1001)


def test_invalid_option_error_names_key_and_value():
    with pytest.raises(InputError, match="beams = 0"):
        gymnasium.make(ENV_ID, beams=0)


@pytest.mark.parametrize("actions", [[[0, 0]], [[0, np.nan], [0, 0]]], ids=["wrong_shape", "nan"])
def test_invalid_actions_are_rejected(actions):
    env = gymnasium.make_vec(ENV_ID, 2)
    env.reset()
    with pytest.raises(InputError, match="2 pairs of finite numbers"):
        env.step(actions)
