"""The tour planner in a whole Pilot: against the baselines, and in difficult stores."""

import subprocess
import sys

import numpy as np
import pytest
from support.costmaps import update_roadmap
from support.reference_simulator import ReferenceSimulator, create_box_walls

from roundsman.inventory import Pilot, Robot
from roundsman.inventory.mapping.costmap import create_costmap, mark_visited, resize_costmap
from roundsman.inventory.mapping.coverage import create_coverage_stencil
from roundsman.inventory.mapping.grid import MAP_RESOLUTION
from roundsman.inventory.navigation.baselines import BASELINES
from roundsman.inventory.pipelines.compare import create_pilot, run_count
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.evaluate import run_episode
from roundsman.inventory.planning.roadmap import create_roadmap
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode

CONTROL_RATE = 10  # Hz

LATE_KERNEL_SCRIPT = """
import sys
from numba.core.dispatcher import Dispatcher
from roundsman.inventory import Pilot, Robot
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode

def get_loaded_kernels():
    modules = [module for name, module in sys.modules.items() if name.startswith("roundsman.")]
    values = [value for module in modules for value in vars(module).values()]
    kernels = [value for value in values if isinstance(value, Dispatcher)]
    return {(kernel, signature) for kernel in kernels for signature in kernel.signatures}

episode = Episode(ScenarioConfig.model_validate({"store": {"area": 150, "people": 4}}), 5)
pilot = Pilot(Robot(), sys.argv[1], keep_out=[[(90, 0), (91, 0), (91, 1)]], return_to_start=True)
kernels_at_start = get_loaded_kernels()
*_, last_step = episode.run(pilot, 10, 2000)
print(last_step.command.reason, *get_loaded_kernels() - kernels_at_start)
"""


def create_retail_episode(seed, area=150, people=0, **tables):
    store = {"name": "retail", "area": area, "people": people}
    return Episode(ScenarioConfig.model_validate({"store": store, **tables}), seed)


def assert_count_completes(episode, pilot):
    for _ in episode.run(pilot, CONTROL_RATE, 2000):
        pass
    assert (pilot.stop_reason, episode.collisions) == ("complete", 0)
    assert episode.read_fraction >= 0.99


def test_planner_is_not_much_slower_than_tuned_baselines():
    store = {"area": 250, "stocked_fraction": 0.5}
    settings = SimulationConfig.model_validate({"store": store, "reader": {"model": "planar", "rate": 400}})
    planner, *baselines = [
        run_count(create_pilot(name, settings), settings, 2) for name in ("planner", *BASELINES)
    ]
    assert planner.read_fraction >= 0.99
    assert planner.seconds < 1.2 * min(baseline.seconds for baseline in baselines)


def test_prior_from_pilot_carries_tags_into_changed_store():
    first_episode = create_retail_episode(3, area=100)
    first_pilot = Pilot(Robot())
    assert_count_completes(first_episode, first_pilot)
    prior = first_pilot.get_prior()
    assert set(prior.tags.epcs) == first_pilot.tags

    scenario = ScenarioConfig.model_validate({"store": {"area": 100, "changed_tags": 0.09}})
    episode = Episode(scenario, 3, prior.start)
    pilot = Pilot(Robot(), prior=prior)
    assert_count_completes(episode, pilot)
    history = pilot.get_prior().tags
    absent_epcs = {epc for epc, count in zip(history.epcs, history.absent_run_counts, strict=True) if count}
    assert (
        absent_epcs == first_pilot.tags - pilot.tags >= first_pilot.tags - set(episode.store.generate_epcs())
    )
    assert pilot.estimate_unread_tags().count < 0.01 * episode.tags_readable


@pytest.mark.parametrize("seed", [3, 4])
def test_count_completes_among_pedestrians(seed):
    assert_count_completes(create_retail_episode(seed, people=4), Pilot(Robot()))


@pytest.mark.parametrize("range_factor", [0.75, 1.25])
@pytest.mark.parametrize("seed", [3, 4])
def test_count_completes_with_misconfigured_read_range(seed, range_factor):
    assert_count_completes(create_retail_episode(seed, reader={"range_factor": range_factor}), Pilot(Robot()))


def test_count_completes_with_short_read_range():
    episode = create_retail_episode(6, area=80, robot={"read_range": 1.0}, reader={"model": "planar"})
    assert_count_completes(episode, Pilot(Robot(read_range=1.0)))


def test_count_succeeds_when_slow_short_range_reader_needs_repeated_passes():
    """The robot passes the shelves closely enough, but too fast for 104 reads a second."""
    config = SimulationConfig.model_validate(
        {
            "store": {"area": 164, "people": 2},
            "robot": {
                "radius": 0.27,
                "max_speed": 0.69,
                "max_turn": 1.72,
                "max_accel": 1.95,
                "read_range": 1.52,
            },
            "lidar": {"range": 7.04, "noise": 0.02, "beams": 180, "field_of_view": 4.7},
            "reader": {"model": "planar", "rate": 104.16, "range_factor": 1.17, "panels": []},
            "run": {"rate": 15},
        }
    )
    store_seed = 9144  # a layout with narrow aisles
    assert run_episode(config, False, store_seed).success


def test_robot_returns_to_temporarily_blocked_doorway():
    walls = (
        create_box_walls(0, 0, 20, 6)
        + create_box_walls(3, 0, 3.1, 2.5)
        + create_box_walls(3, 3.5, 3.1, 6)
        + create_box_walls(7, 2, 7.1, 4)
    )
    person_in_doorway = create_box_walls(2.9, 2.8, 3.2, 3.2)
    tags_behind_doorway = [(0.01, y) for y in np.linspace(0.2, 5.8, 20)]
    simulator = ReferenceSimulator(Robot(), walls + person_in_doorway, tags_behind_doorway, start=(4, 3, 0))
    pilot = Pilot(Robot())
    while simulator.position[0] < 12:
        assert not simulator.run(pilot, time_limit=simulator.t + 1).done
    simulator.walls = np.array(walls, float)
    assert simulator.run(pilot).reason == "complete"
    assert len(simulator.read_tag_indices) == len(tags_behind_doorway)


def test_incremental_roadmap_stays_within_one_percent_of_rebuilt_roadmap():
    """The two differ only by the noise of the hit offsets, which invalidates no tile."""
    robot = Robot()
    pilot = Pilot(robot)
    stencil = create_coverage_stencil(robot, MAP_RESOLUTION)
    roadmap = None
    for step_index, step in enumerate(create_retail_episode(1).run(pilot, CONTROL_RATE, 60)):
        if roadmap is None:
            roadmap = create_roadmap(create_costmap(pilot.maps, stencil, robot.radius))
        elif pilot.maps is not roadmap.costmap.maps:
            roadmap = create_roadmap(resize_costmap(roadmap.costmap, pilot.maps))
        mark_visited(roadmap.costmap, *step.pose[:2])
        if step_index % (2 * CONTROL_RATE) == 0:
            update_roadmap(roadmap)
    update_roadmap(roadmap)

    rebuilt = create_roadmap(roadmap.costmap)
    update_roadmap(rebuilt)
    for actual, expected in (
        (roadmap.key_cells[..., 0], rebuilt.key_cells[..., 0]),
        (roadmap.edge_costs > 0, rebuilt.edge_costs > 0),
    ):
        assert np.count_nonzero(actual != expected) < 0.01 * np.count_nonzero(expected)


@pytest.mark.parametrize("policy", ["planner", "srrl"])
def test_no_kernel_is_compiled_or_loaded_after_pilot_construction(policy):
    output = subprocess.check_output([sys.executable, "-c", LATE_KERNEL_SCRIPT, policy], text=True)
    assert output == "complete\n"
