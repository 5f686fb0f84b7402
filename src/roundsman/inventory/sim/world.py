"""One robot in one store: differential-drive motion, collisions, pose noise and the simulation clock."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray, IntArray, RecordArray
from roundsman.inventory.geometry.footprint import is_polygon
from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle
from roundsman.inventory.robot import KinematicLimits, limit_change
from roundsman.inventory.sim.channel import ROUND_DURATION
from roundsman.inventory.sim.config import RandomStream, ScenarioConfig
from roundsman.inventory.sim.lidar import Lidar, create_lidar, update_scan
from roundsman.inventory.sim.pedestrians import Pedestrians, spawn_pedestrians, step_pedestrians
from roundsman.inventory.sim.rfid_reader import Reader, create_reader, run_inventory_round
from roundsman.inventory.sim.rng import sample_normal
from roundsman.inventory.sim.shapes import Shapes, is_footprint_colliding
from roundsman.inventory.sim.stores.store import Store

COLLISION_COUNT_PERIOD = 0.5  # s; sustained contact counts as one collision per period
POSE_ERROR_CORRELATION_TIME = 2.0  # s
TIME_TOLERANCE = 1e-6  # s; absorbs the rounding error of the accumulated clock

STATE_DTYPE = np.dtype(
    [
        ("t", np.float64),  # s
        ("x", np.float64),  # true pose
        ("y", np.float64),
        ("yaw", np.float64),
        ("linear", np.float64),  # m/s
        ("angular", np.float64),  # rad/s
        ("error_x", np.float64),  # reported pose minus true pose
        ("error_y", np.float64),
        ("error_yaw", np.float64),
        ("last_collision_time", np.float64),  # s
        ("collisions", np.int64),
        ("tags_read", np.int64),  # distinct tags
        ("round_count", np.int64),  # inventory rounds
        ("read_count", np.int64),  # reads in the last step
    ]
)


class World(NamedTuple):
    """The state of one simulation. `step_world` updates its arrays in place."""

    shapes: Shapes  # including the pedestrians' bodies
    pedestrians: Pedestrians
    limits: KinematicLimits
    lidar: Lidar
    reader: Reader
    position_noise_std: float  # m
    heading_noise_std: float  # rad
    state: RecordArray  # one record of STATE_DTYPE
    rng_state: IntArray
    first_read_times: FloatArray  # (tag_count,), s; NaN for an unread tag
    read_sources: IntArray  # tag index and antenna index; the first `read_count` rows are valid
    read_rssi: FloatArray  # dBm; the first `read_count` values are valid


def create_world(scenario: ScenarioConfig, store: Store, seed: int) -> World:
    """Return a world at time 0, with its first scan measured."""
    state = np.zeros(1, STATE_DTYPE)
    state["x"], state["y"], state["yaw"] = store.start_pose
    state["last_collision_time"] = -math.inf
    max_reads_per_step = math.ceil(scenario.reader.rate) + 10  # each of a second's ten rounds may round up
    pedestrian_rng = np.random.default_rng([seed, RandomStream.PEDESTRIANS])
    shapes, pedestrians = spawn_pedestrians(store, scenario.store.people, pedestrian_rng)
    world = World(
        shapes=shapes,
        pedestrians=pedestrians,
        limits=scenario.robot.limits,
        lidar=create_lidar(scenario.lidar),
        reader=create_reader(scenario.reader, scenario.true_robot, store.tags, store.shapes),
        position_noise_std=scenario.pose_noise.position,
        heading_noise_std=scenario.pose_noise.heading,
        state=state,
        rng_state=np.random.SeedSequence([seed, RandomStream.WORLD]).generate_state(1, np.uint64),
        first_read_times=np.full(len(store.tags), math.nan),
        read_sources=np.empty((max_reads_per_step, 2), np.int64),
        read_rssi=np.empty(max_reads_per_step),
    )
    step_world(world, 0.0, 0.0, 0.0)
    return world


@inline_kernel
def get_true_pose(world: World) -> Pose2D:
    """Return the robot's ground-truth pose."""
    state = world.state[0]
    return state["x"], state["y"], state["yaw"]


@inline_kernel
def get_reported_pose(world: World) -> Pose2D:
    """Return the robot's pose with localization error."""
    state = world.state[0]
    return state["x"] + state["error_x"], state["y"] + state["error_y"], state["yaw"] + state["error_yaw"]


@kernel
def step_world(world: World, linear: float, angular: float, dt: float) -> None:
    """Apply a command (m/s, rad/s) for `dt` <= 1 s with the reader running, and then measure a scan."""
    state = world.state[0]
    limits = world.limits
    state["read_count"] = 0
    # The robot moves by at most its radius in a substep, so it cannot tunnel through a wall.
    max_substep_duration = min(ROUND_DURATION, limits.radius / limits.max_speed)
    substep_count = math.ceil(dt / max_substep_duration - 1e-9)
    for _ in range(substep_count):
        substep_duration = dt / substep_count
        _move_robot(world, linear, angular, substep_duration)
        robot_circle = (state["x"], state["y"], limits.footprint.circumscribed_radius)
        step_pedestrians(world.pedestrians, world.shapes, robot_circle, world.rng_state, substep_duration)
        if state["t"] > (state["round_count"] + 1) * ROUND_DURATION - TIME_TOLERANCE:
            _read_tags(world)
    _update_pose_error(world, dt)
    update_scan(world.lidar, world.shapes, get_true_pose(world), world.rng_state)


@inline_kernel
def _move_robot(world: World, linear: float, angular: float, dt: float) -> None:
    """Integrate the unicycle model by the midpoint method.

    A collision stops translation and, unless the robot is round, rotation.
    """
    state = world.state[0]
    limits = world.limits
    linear = limit_change(0.0, linear, limits.max_speed)
    linear = limit_change(state["linear"], linear, limits.max_accel * dt)
    angular = limit_change(0.0, angular, limits.max_turn)
    angular = limit_change(state["angular"], angular, limits.max_turn_accel * dt)
    distance = 0.5 * (state["linear"] + linear) * dt
    yaw_change = 0.5 * (state["angular"] + angular) * dt
    x = state["x"] + distance * math.cos(state["yaw"] + 0.5 * yaw_change)
    y = state["y"] + distance * math.sin(state["yaw"] + 0.5 * yaw_change)
    state["t"] += dt
    yaw = wrap_angle(state["yaw"] + yaw_change)
    has_collided = is_footprint_colliding(world.shapes, limits.footprint, (x, y, yaw))
    if has_collided and is_polygon(limits.footprint):
        state["angular"] = 0.0
    else:
        state["yaw"], state["angular"] = yaw, angular
    if not has_collided:
        state["x"], state["y"] = x, y
        state["linear"] = linear
        return
    state["linear"] = 0.0
    if state["t"] - state["last_collision_time"] > COLLISION_COUNT_PERIOD - TIME_TOLERANCE:
        state["collisions"] += 1
        state["last_collision_time"] = state["t"]


@inline_kernel
def _read_tags(world: World) -> None:
    """Run one inventory round, and append its reads to those of this step."""
    state = world.state[0]
    sources = world.read_sources[state["read_count"] :]
    rssi = world.read_rssi[state["read_count"] :]
    pose = get_true_pose(world)
    read_count = run_inventory_round(
        world.reader, world.shapes, pose, state["t"], world.rng_state, sources, rssi
    )
    for tag in sources[:read_count, 0]:
        if math.isnan(world.first_read_times[tag]):
            world.first_read_times[tag] = state["t"]
            state["tags_read"] += 1
    state["read_count"] += read_count
    state["round_count"] += 1


@inline_kernel
def _update_pose_error(world: World, dt: float) -> None:
    """Advance the localization error, which is an Ornstein-Uhlenbeck process on each axis."""
    state = world.state[0]
    decay = math.exp(-dt / POSE_ERROR_CORRELATION_TIME)
    noise_scale = math.sqrt(1.0 - decay**2)
    position_std = noise_scale * world.position_noise_std
    heading_std = noise_scale * world.heading_noise_std
    state["error_x"] = decay * state["error_x"] + position_std * sample_normal(world.rng_state)
    state["error_y"] = decay * state["error_y"] + position_std * sample_normal(world.rng_state)
    state["error_yaw"] = decay * state["error_yaw"] + heading_std * sample_normal(world.rng_state)
