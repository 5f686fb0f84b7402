import json

from roundsman.speed.controllers.model_based.config import LearnerConfig
from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.protocol import Handshake
from roundsman.storage.tuning import TUNING_FILE, save_tuning


def test_learner_config_is_saved_with_nested_components(tmp_path):
    learner = ModelBasedLearner(Handshake(segment_count=2), config=LearnerConfig(flip_window=5))
    save_tuning(tmp_path, learner.config)
    tuning = json.loads((tmp_path / TUNING_FILE).read_text())["tuning"]
    assert tuning["flip_window"] == 5
    assert tuning["state_estimator"]["kalman_filter"]["step_fraction"] == 0.05
