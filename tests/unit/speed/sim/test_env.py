import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import roundsman  # noqa: F401  (registers the environment)

pytestmark = pytest.mark.filterwarnings("error")


def test_env_passes_gymnasium_checker():
    check_env(gymnasium.make("roundsman/Speed-v0").unwrapped)


@pytest.mark.parametrize(
    ("throttle", "expected_terminated", "expected_success", "expected_segment_reward"),
    [(0, False, False, 0), (120, True, True, 60), (255, True, False, -15)],
    ids=["truncated", "finished", "flipped"],
)
def test_constant_throttle_episode_ends_with_expected_reward(
    throttle, expected_terminated, expected_success, expected_segment_reward
):
    env = gymnasium.make("roundsman/Speed-v0")
    env.reset(seed=0)
    total_reward = 0.0
    is_done = False
    while not is_done:
        _, reward, terminated, truncated, info = env.step(np.int64(throttle))
        total_reward += reward
        is_done = terminated or truncated
    assert (terminated, info["is_success"]) == (expected_terminated, expected_success)
    assert round(total_reward + info["seconds"]) == expected_segment_reward
