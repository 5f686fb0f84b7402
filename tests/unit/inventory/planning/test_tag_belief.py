import numpy as np
import pytest

from roundsman.inventory import Read, Robot
from roundsman.inventory.mapping.costmap import create_costmap
from roundsman.inventory.mapping.coverage import create_coverage_stencil
from roundsman.inventory.mapping.grid import MAP_RESOLUTION, MAX_PROXIMITY, create_maps, world_to_cell
from roundsman.inventory.navigation.problems import diagnose_remainder
from roundsman.inventory.planning.tag_belief import TagBelief, TagBeliefConfig
from roundsman.inventory.rfid.read_statistics import ReadStatistics
from roundsman.inventory.rfid.tag_history import TagHistory


def finish_first_pass(singleton_count, target_read_fraction=0.995):
    """Read 2,000 tags well around x = 2, and the singletons at x = 15. Return the belief and the maps."""
    statistics = ReadStatistics()
    reads = [Read(str(tag)) for tag in range(2000)]
    for x in np.arange(0.0, 4.0, 0.11):
        statistics.record_reads(reads, x, 2.0)
    statistics.record_reads([Read(f"weak{tag}") for tag in range(singleton_count)], 15.0, 2.0)
    maps = create_maps(MAP_RESOLUTION, (0, 0), (20, 5))
    maps.antenna_proximity[:] = MAX_PROXIMITY
    costmap = create_costmap(maps, create_coverage_stencil(Robot(), MAP_RESOLUTION), 0.25)
    belief = TagBelief(statistics, 1.0, TagBeliefConfig(target_read_fraction))
    assert belief.start_next_pass(costmap)
    return belief, costmap


def test_second_pass_returns_only_to_rarely_sighted_tags():
    belief, costmap = finish_first_pass(singleton_count=8)
    proximities = [costmap.maps.antenna_proximity[world_to_cell(costmap.maps, x, 2.0)] for x in (2.0, 15.0)]
    assert proximities[0] == MAX_PROXIMITY > proximities[1]
    remainder = belief.locate_unread_tags()
    assert remainder.count == 28  # by Chao1
    assert belief.estimate_typical_unread_fraction() < 1e-4
    assert remainder.regions[0].x == pytest.approx(15, abs=1.6)


@pytest.mark.parametrize(("singleton_count", "target"), [(3, 0.995), (8, 0.97)])
def test_count_ends_when_remainder_is_under_target(singleton_count, target):
    belief, costmap = finish_first_pass(singleton_count, target)
    assert (costmap.maps.antenna_proximity == MAX_PROXIMITY).all()
    assert not belief.start_next_pass(costmap)


@pytest.mark.parametrize(
    ("unread_count", "codes"), [(8, []), (13, ["unread_tags"]), (18, ["coverage_incomplete"])]
)
def test_large_remainder_invalidates_count(unread_count, codes):
    assert [problem.code for problem in diagnose_remainder(unread_count / 1000, 1000, 0.995)] == codes


def test_repeat_run_limits_the_effort():
    statistics = ReadStatistics()
    history = TagHistory(["tag"], np.zeros((1, 2)), np.ones(1), np.zeros(1, int), effort=2.4)
    TagBelief(statistics, 1.0).set_history(history)
    assert statistics.effort == TagBeliefConfig().repeat_max_effort
