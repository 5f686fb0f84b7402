"""The interfaces of docs/research.md, with the objects of examples/researcher.py."""

import json
from unittest.mock import Mock

import gymnasium
import numpy as np
import pytest
from researcher import RandomGoals, WallFollower, build_corridor
from support.cli_runner import inventory_cli

from roundsman.errors import InputError
from roundsman.inventory import Pilot, Robot, create_store
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode

ENV_ID = "roundsman/Inventory-v0"
SMALL_SHOP = {"store": {"area": 60, "tag_density": 0.3}, "reader": {"model": "planar"}}


def test_policy_object_drives_pilot_without_collision():
    episode = Episode(ScenarioConfig.model_validate(SMALL_SHOP), 1)
    pilot = Pilot(Robot(), WallFollower())
    speeds = [step.command.linear for step in episode.run(pilot, 10, 30)]
    assert pilot.policy_seconds > 5
    assert max(speeds) > 0.2
    assert episode.collisions == 0


@pytest.mark.parametrize("has_routes", [False, True])
def test_policy_object_gets_observation_of_environment(has_routes):
    policy = Mock(has_routes=has_routes, **{"compute_action.return_value": (0.5, 0.0)})
    list(Episode(ScenarioConfig.model_validate(SMALL_SHOP), 1).run(Pilot(Robot(), policy), 10, 1))
    (observation,) = policy.compute_action.call_args.args
    assert ("routes" in observation) == has_routes
    assert observation in gymnasium.make(ENV_ID, routes=has_routes).observation_space


def test_goal_selector_is_followed_and_planner_finishes_the_count():
    episode = Episode(ScenarioConfig.model_validate(SMALL_SHOP), 1)
    selector = RandomGoals()
    *_, last_step = episode.run(Pilot(Robot(), goal_selector=selector), 10, 1000)
    assert selector.remaining_count == 0
    assert (last_step.command.reason, episode.collisions) == ("complete", 0)
    assert episode.read_fraction >= 0.99


def test_own_store_with_reward_weights_and_info():
    reward = {"tag": 2.0, "step": 0.0, "success": 0.0, "collision": 0.0}
    env = gymnasium.make(
        ENV_ID, store=build_corridor, settings={"reward": reward}, info_keys=("pose", "maps", "reads")
    )
    _, info = env.reset(seed=0)
    assert info["pose"].tolist() == [0.8, 1.0, 0.0]
    steps = [env.step(np.array([0.5, 0.0], np.float32)) for _ in range(10)]
    info = steps[-1][-1]
    assert sum(step[1] for step in steps) == 2.0 * info["tags_read"] > 0
    assert info["pose"][0] > 3
    assert set(np.unique(info["maps"]["occupancy"])) == {-1, 0, 1}
    assert (info["reads"][:, 0] < info["tags_total"]).all() and len(info["reads"])


def test_list_of_stores_yields_each_kind():
    stores = ["paper-simple", {"store": {"name": "paper-simple", "racks": 5}}, build_corridor]
    _, infos = gymnasium.make_vec(ENV_ID, 24, store=stores).reset(seed=0)
    assert set(infos["tags_total"]) > {40, 100}


@pytest.mark.parametrize(
    "call",
    [
        lambda: create_store([(0, 0, 1)], [(0, 0)], (0, 0, 0)),
        lambda: create_store([(0, 0, 1, 1)], [], (0, 0, 0)),
        lambda: Pilot(Robot(), object()),
        lambda: gymnasium.make(ENV_ID, info_keys=["velocity"]),
    ],
)
def test_invalid_arguments_are_rejected(call):
    with pytest.raises(InputError):
        call()


def test_compare_command_reports_each_method(tmp_path):
    (tmp_path / "small.toml").write_text(
        '[store]\narea = 60\ntag_density = 0.3\n[reader]\nmodel = "planar"\n'
    )
    options = ("--settings", tmp_path / "small.toml", "--episodes", 1, "--jobs", 1, "--out", tmp_path / "out")
    exit_code, stdout, _ = inventory_cli.run_in_process(
        "compare", "researcher:RandomGoals", *options, "--json"
    )
    methods = json.loads(stdout)["methods"]
    assert exit_code == 0
    assert list(methods) == ["greedy", "explore-then-cover", "planner", "researcher:RandomGoals"]
    assert methods["greedy"]["stop_ratio"] == [1, 1, 1]
    assert methods["researcher:RandomGoals"]["success_count"] == 1
    assert (tmp_path / "out/report.html").read_text().count("<img") == 1
    assert "cannot be imported" in inventory_cli.run_expecting_error(
        "compare", "absent:Class", "--out", tmp_path / "b"
    )
