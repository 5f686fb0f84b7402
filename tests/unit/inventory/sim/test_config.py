import pytest
from support.sim_worlds import create_scenario


@pytest.mark.parametrize("store_name", ["paper-simple", "paper-complex"])
def test_paper_store_defaults_to_paper_robot(store_name):
    robot = create_scenario(store_name).robot
    assert (robot.max_speed, robot.read_range) == (1, 2)
