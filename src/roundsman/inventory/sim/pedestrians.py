"""Pedestrians on a random walk. They block the robot and the lidar, attenuate RF, and avoid the robot."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.sim.rng import sample_uniform
from roundsman.inventory.sim.shapes import Shapes, is_colliding
from roundsman.inventory.sim.stores.store import Store

# Columns of `Pedestrians.motions`.
HEADING = 0  # rad
SPEED = 1  # m/s
REMAINING_TIME = 2  # s until the next motion is sampled


class PedestrianConfig(NamedTuple):
    """Body size and random walk parameters."""

    radius: float = 0.22  # m
    body_loss: float = 30.0  # one-way RF loss, dB/m
    robot_clearance: float = 0.3  # m; a pedestrian does not approach the robot more closely
    min_start_distance: float = 2.5  # m from the robot's start pose
    min_speed: float = 0.5  # m/s
    max_speed: float = 1.4  # m/s
    max_walk_duration: float = 12.0  # s
    max_stand_duration: float = 10.0  # s
    stand_probability: float = 0.25
    heading_step: float = 0.5  # rad between the headings that are tried around an obstacle
    heading_attempt_count: int = 12


class Pedestrians(NamedTuple):
    """The pedestrians of one world. Their bodies are the last circles of its shapes."""

    motions: FloatArray  # (pedestrian_count, 3)
    config: PedestrianConfig


def spawn_pedestrians(
    store: Store, count: int, rng: np.random.Generator, config: PedestrianConfig = PedestrianConfig()
) -> tuple[Shapes, Pedestrians]:
    """Return the store's shapes with up to `count` pedestrians' bodies appended, and those pedestrians."""
    is_clear_of_start = store.compute_start_distances(store.free_points) > config.min_start_distance
    positions = rng.permutation(store.free_points[is_clear_of_start])[:count]
    shapes = store.shapes.with_circles(positions, config.radius, config.body_loss, is_opaque=True)
    return shapes, Pedestrians(np.zeros((len(positions), 3)), config)


@inline_kernel
def step_pedestrians(
    pedestrians: Pedestrians,
    shapes: Shapes,
    robot_circle: tuple[float, float, float],
    rng_state: IntArray,
    dt: float,
) -> None:
    """Move the pedestrians' bodies in `shapes` by `dt` seconds. `robot_circle` is x, y and radius."""
    motions, config = pedestrians
    static_circle_count = len(shapes.circles) - len(motions)
    static_shapes = Shapes(shapes.segments, shapes.circles[:static_circle_count])
    for index in range(len(motions)):
        motion = motions[index]
        motion[REMAINING_TIME] -= dt
        if motion[REMAINING_TIME] <= 0.0:
            _sample_motion(motion, rng_state, config)
        _move_body(
            shapes.circles[static_circle_count + index], motion, static_shapes, robot_circle, dt, config
        )


@inline_kernel
def _sample_motion(motion: FloatArray, rng_state: IntArray, config: PedestrianConfig) -> None:
    if sample_uniform(rng_state) < config.stand_probability:
        motion[SPEED] = 0.0
        motion[REMAINING_TIME] = config.max_stand_duration * sample_uniform(rng_state)
    else:
        motion[SPEED] = config.min_speed + (config.max_speed - config.min_speed) * sample_uniform(rng_state)
        motion[REMAINING_TIME] = config.max_walk_duration * sample_uniform(rng_state)
    motion[HEADING] = math.tau * sample_uniform(rng_state)


@inline_kernel
def _move_body(
    body: FloatArray,
    motion: FloatArray,
    static_shapes: Shapes,
    robot_circle: tuple[float, float, float],
    dt: float,
    config: PedestrianConfig,
) -> None:
    """Move along the free heading nearest to the current one, which makes pedestrians follow aisles."""
    robot_x, robot_y, robot_radius = robot_circle
    current_robot_distance = math.hypot(body[0] - robot_x, body[1] - robot_y)
    min_robot_distance = min(robot_radius + config.radius + config.robot_clearance, current_robot_distance)
    for attempt in range(config.heading_attempt_count):
        direction = 1 if attempt % 2 else -1
        heading = motion[HEADING] + config.heading_step * ((attempt + 1) // 2) * direction
        x = body[0] + motion[SPEED] * dt * math.cos(heading)
        y = body[1] + motion[SPEED] * dt * math.sin(heading)
        is_near_robot = math.hypot(x - robot_x, y - robot_y) < min_robot_distance
        if not (is_near_robot or is_colliding(static_shapes, x, y, config.radius)):
            body[0], body[1] = x, y
            motion[HEADING] = heading
            return
