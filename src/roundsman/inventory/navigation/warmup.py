"""Runs each kernel once, so that none is compiled or loaded while a robot waits for a command."""

import math
from functools import cache

import numpy as np

from roundsman.core.jit import compile_in_background
from roundsman.core.typing import FloatArray
from roundsman.inventory.control.collision_monitor import CollisionMonitor
from roundsman.inventory.control.controller import ControllerConfig
from roundsman.inventory.geometry.footprint import compute_outline_range
from roundsman.inventory.localization.initial_alignment import align_to_prior_map
from roundsman.inventory.localization.localizer import Localizer
from roundsman.inventory.mapping.costmap import CellFlag, create_costmap, set_flag_in_disk
from roundsman.inventory.mapping.costmap_tiles import update_all_tiles
from roundsman.inventory.mapping.coverage import create_coverage_stencil
from roundsman.inventory.mapping.coverage_demand import CoverageDemand
from roundsman.inventory.mapping.grid import FREE, MAP_RESOLUTION, create_maps, world_to_cell
from roundsman.inventory.mapping.mapper import Mapper, MapperConfig
from roundsman.inventory.mapping.obstacle_layer import ObstacleLayer
from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.messages import ZERO_VELOCITY, Scan, mask_self_hits
from roundsman.inventory.navigation.coverage_navigator import (
    CoverageInputs,
    create_greedy_navigator,
    create_tour_navigator,
)
from roundsman.inventory.navigation.navigator import Navigator
from roundsman.inventory.navigation.polygon_controller import PolygonController
from roundsman.inventory.planning.coverage_gain import abandon_visible_surfaces
from roundsman.inventory.planning.frontiers import is_frontier
from roundsman.inventory.planning.greedy_selector import find_narrow_passage
from roundsman.inventory.planning.tag_belief import TagBelief
from roundsman.inventory.planning.tsp import create_tour, improve_tour, select_profitable_nodes
from roundsman.inventory.policy.velocity_controller import PolicyController
from roundsman.inventory.rfid.read_statistics import ReadStatistics
from roundsman.inventory.robot import Robot

_ORIGIN = (0.0, 0.0, 0.0)
_DT = 0.1


def warm_up_kernels(robot: Robot, prior: Prior | None) -> None:
    """Warm up the kernels of a `Pilot`. If they need compiling, a second process does half of them."""
    scan = _create_circular_scan(robot)
    mapper = Mapper(robot, MAP_RESOLUTION, config=MapperConfig())
    monitor = CollisionMonitor(robot.limits)
    with compile_in_background(warm_up_tour):
        mapper.update(_ORIGIN, scan)
        Localizer(robot.limits).update(0.0, _ORIGIN, scan)
        obstacles = np.empty((0, 2))
        ObstacleLayer(robot.limits.footprint).update(mapper.maps, _ORIGIN, scan, obstacles, _DT)
        points = monitor.collect_obstacle_points(mapper.maps, _ORIGIN, scan, obstacles=obstacles)
        monitor.filter_velocity(ZERO_VELOCITY, points, _DT)
        if robot.footprint:
            _warm_up_polygon(robot, mapper, scan)
        warm_up_search()
    warm_up_tour()
    if prior:
        align_to_prior_map(prior, mapper.maps, _ORIGIN)


def warm_up_policy(robot: Robot, controller: PolicyController) -> None:
    """Run one decision, and reset `controller`."""
    controller.compute_velocity(_ORIGIN, _create_circular_scan(robot), 1, _DT, pilot_maps=_create_room().maps)
    controller.reset()


@cache
def warm_up_search() -> None:
    navigator = create_greedy_navigator(_create_room())
    path = _plan_first_path(navigator)
    costmap = navigator.costmap
    cell = world_to_cell(costmap.maps, 0.0, 0.0)
    find_narrow_passage(costmap, path)
    is_frontier(costmap, *cell)
    abandon_visible_surfaces(costmap, *cell, CoverageDemand.UNDERCOVERED)
    set_flag_in_disk(costmap, 0.0, 0.0, MAP_RESOLUTION, CellFlag.BLOCKED)
    update_all_tiles(costmap)
    navigator.retry_blocked_paths()


@cache
def warm_up_tour() -> None:
    _plan_first_path(create_tour_navigator(_create_room(), TagBelief(ReadStatistics(), 1.0)))
    tour = create_tour(np.zeros((2, 2), np.float32), np.arange(2))
    improve_tour(tour, np.zeros((0, 4)))
    select_profitable_nodes(tour, np.zeros(2))


def _warm_up_polygon(robot: Robot, mapper: Mapper, scan: Scan) -> None:
    """An obstacle on the path makes pure pursuit fail, so that the maneuver search runs too."""
    mask_self_hits(scan, robot.limits.footprint)
    costmap = create_costmap(mapper.maps, mapper.stencil, robot.half_width)
    path = np.array([[0.0, 0.0], [1.0, 0.0]])
    obstacles = np.array([[compute_outline_range(robot.limits.footprint, 0.0) + MAP_RESOLUTION, 0.0]])
    controller = PolygonController(robot.limits, ControllerConfig())
    controller.compute_request(costmap, _ORIGIN, path, obstacles, robot.max_speed, _DT)


def _create_circular_scan(robot: Robot) -> Scan:
    return Scan(np.full(720, robot.radius + 4.0), 0.0, math.tau / 720, 0.0, 10.0)


def _create_room() -> CoverageInputs:
    robot = Robot()
    maps = create_maps(MAP_RESOLUTION, (-4.0, -4.0), (4.0, 4.0))
    maps.occupancy[15:-15, 15:-15] = 1
    maps.occupancy[16:-16, 16:-16] = FREE
    stencil = create_coverage_stencil(robot, MAP_RESOLUTION)
    return CoverageInputs(robot.limits, maps, stencil)


def _plan_first_path(navigator: Navigator) -> FloatArray:
    for _ in range(5):
        navigator.step(navigator.costmap.maps, _ORIGIN, np.empty((0, 2)), _DT)
    assert navigator.goal
    return navigator.goal.path
