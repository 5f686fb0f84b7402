"""UHF RFID reader model.

A tag is energized in an inventory round if the incident power exceeds its activation threshold. It is
reported if its session allows it to answer, the round has a free slot, and its RSSI exceeds the reader's
sensitivity.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point
from roundsman.inventory.robot import Robot
from roundsman.inventory.sim.channel import (
    ROUND_DURATION,
    AntennaPose,
    Channel,
    compute_mean_gain,
    create_channel,
    get_spatial_fading,
)
from roundsman.inventory.sim.config import ReaderConfig
from roundsman.inventory.sim.rng import MAX_NORMAL_SAMPLE, sample_normal, sample_uniform
from roundsman.inventory.sim.shapes import Shapes, compute_obstacle_loss, find_nearby_segments
from roundsman.inventory.sim.stores.store import TAG_SENSITIVITY

RSSI_AT_ACTIVATION = -66.0  # dBm
READER_SENSITIVITY = -85.0  # dBm
ANTENNA_PREFERENCE_MARGIN = 1.0  # dB
TAG_BLOCK_SIZE = 32  # consecutive tags, which mostly lie on one surface, that share a bounding box
SESSION_PERSISTENCE = (0.0, 1.0, 30.0, 30.0)
"""Seconds for which a tag stays silent after a read. In sessions 2 and 3, they start when it loses power."""


class Reader(NamedTuple):
    """A simulated reader and the tags of its store."""

    channel: Channel
    reads_per_round: float  # mean capacity
    session: int
    persistence: float  # s
    is_reporting_once: bool
    antenna_mounts: FloatArray  # (antenna_count, 6): the fields of `AntennaPose`, in the robot frame
    is_antenna_enabled: BoolArray  # (antenna_count,)
    tags: FloatArray  # `Store.tags`
    max_squared_distances: FloatArray  # (tag_count,); a tag is never energized from farther, m²
    block_bounds: FloatArray  # (block_count, 4): min x, min y, max x and max y of the tags' ranges
    silent_until: FloatArray  # (tag_count,), s; -inf for a tag that has never been read
    # Work buffers of one round, because kernels do not allocate.
    antenna_poses: FloatArray  # `antenna_mounts` in the world frame
    energized_tags: IntArray  # (tag_count,)
    incident_powers: FloatArray  # (tag_count,), without obstacle loss
    best_antennas: IntArray  # (tag_count,)
    segment_buffer: IntArray  # (segment_count,)


def create_reader(config: ReaderConfig, robot: Robot, tags: FloatArray, shapes: Shapes) -> Reader:
    """Return a reader with the antennas and the read range of `robot`."""
    channel = create_channel(config, robot.read_range)
    max_power = channel.power_at_read_range + channel.temporal_fading_std * MAX_NORMAL_SAMPLE
    max_link_margins = max_power + channel.max_power_gain + tags[:, TAG_SENSITIVITY]
    mounts = np.hstack([robot.antenna_mounts, robot.antenna_elevations])
    max_antenna_offset = np.hypot(*mounts[:, :2].T).max()
    max_distances = robot.read_range * 10 ** (max_link_margins / channel.path_loss) + max_antenna_offset
    block_starts = np.arange(0, len(tags), TAG_BLOCK_SIZE)
    lower_corners = np.minimum.reduceat(tags[:, :2] - max_distances[:, None], block_starts)
    upper_corners = np.maximum.reduceat(tags[:, :2] + max_distances[:, None], block_starts)
    return Reader(
        channel=channel,
        reads_per_round=config.rate * ROUND_DURATION,
        session=config.session,
        persistence=SESSION_PERSISTENCE[config.session],
        is_reporting_once=config.report_once,
        antenna_mounts=mounts,
        is_antenna_enabled=np.ones(len(mounts), np.bool_),
        tags=tags,
        max_squared_distances=max_distances**2,
        block_bounds=np.hstack([lower_corners, upper_corners]),
        silent_until=np.full(len(tags), -math.inf),
        antenna_poses=mounts.copy(),
        energized_tags=np.empty(len(tags), np.int64),
        incident_powers=np.empty(len(tags)),
        best_antennas=np.zeros(len(tags), np.int64),
        segment_buffer=np.empty(len(shapes.segments), np.int64),
    )


@inline_kernel
def run_inventory_round(
    reader: Reader,
    shapes: Shapes,
    pose: Pose2D,
    t: float,
    rng_state: IntArray,
    read_sources: IntArray,
    read_rssi: FloatArray,
) -> int:
    """Run one inventory round at the robot's `pose`, and return the number of reads.

    Each read's tag index and antenna index go into `read_sources` (n, 2), and its dBm into `read_rssi` (n,).
    """
    max_antenna_offset = _update_antenna_poses(reader, pose)
    candidate_count, max_tag_distance = _energize_tags(reader, pose, t, rng_state)
    if candidate_count == 0:
        return 0
    search_radius = max_tag_distance + max_antenna_offset
    segment_count = find_nearby_segments(shapes, pose[0], pose[1], search_radius, reader.segment_buffer)
    segment_indices = reader.segment_buffer[:segment_count]
    slot_count = min(int(reader.reads_per_round + sample_uniform(rng_state)), len(read_sources))
    read_count = 0
    # Tags contend for the slots in random order (sampling without replacement).
    while candidate_count > 0 and slot_count > 0:
        candidate = int(sample_uniform(rng_state) * candidate_count)
        tag = reader.energized_tags[candidate]
        candidate_count -= 1
        reader.energized_tags[candidate] = reader.energized_tags[candidate_count]

        antenna = reader.best_antennas[tag]
        antenna_x, antenna_y = reader.antenna_poses[antenna, 0], reader.antenna_poses[antenna, 1]
        tag_x, tag_y = reader.tags[tag, 0], reader.tags[tag, 1]
        obstacle_loss = compute_obstacle_loss(shapes, segment_indices, antenna_x, antenna_y, tag_x, tag_y)
        power = reader.incident_powers[tag] - obstacle_loss
        sensitivity = reader.tags[tag, TAG_SENSITIVITY]
        rssi = RSSI_AT_ACTIVATION + reader.channel.rssi_slope * power + sensitivity
        if power + sensitivity <= 0.0 or rssi <= READER_SENSITIVITY:
            continue
        slot_count -= 1
        is_repeat = reader.silent_until[tag] > -math.inf
        reader.silent_until[tag] = t + reader.persistence
        if not (is_repeat and reader.is_reporting_once):
            if reader.channel.rssi_noise_std:
                rssi += reader.channel.rssi_noise_std * sample_normal(rng_state)
            read_sources[read_count, 0] = tag
            read_sources[read_count, 1] = antenna
            read_rssi[read_count] = rssi
            read_count += 1
    return read_count


@inline_kernel
def _update_antenna_poses(reader: Reader, pose: Pose2D) -> float:
    """Fill `reader.antenna_poses`, and return an upper bound on any antenna's distance from `pose`."""
    mounts = reader.antenna_mounts
    max_offset = 0.0
    for antenna in range(len(mounts)):
        x, y = transform_point(pose, mounts[antenna, 0], mounts[antenna, 1])
        reader.antenna_poses[antenna, 0] = x
        reader.antenna_poses[antenna, 1] = y
        reader.antenna_poses[antenna, 2] = pose[2] + mounts[antenna, 2]
        max_offset = max(max_offset, abs(mounts[antenna, 0]) + abs(mounts[antenna, 1]))
    return max_offset


@inline_kernel
def _energize_tags(reader: Reader, pose: Pose2D, t: float, rng_state: IntArray) -> tuple[int, float]:
    """List the tags that would answer if obstacles are ignored in `reader.energized_tags`.

    Return their number and their greatest distance from `pose`.
    """
    x, y, _ = pose
    bounds = reader.block_bounds
    energized_count = 0
    max_squared_distance = 0.0
    for block in range(len(bounds)):
        if not (bounds[block, 0] <= x <= bounds[block, 2] and bounds[block, 1] <= y <= bounds[block, 3]):
            continue
        for tag in range(block * TAG_BLOCK_SIZE, min((block + 1) * TAG_BLOCK_SIZE, len(reader.tags))):
            squared_distance = (reader.tags[tag, 0] - x) ** 2 + (reader.tags[tag, 1] - y) ** 2
            if squared_distance > reader.max_squared_distances[tag]:
                continue
            if _energize_tag(reader, tag, t, rng_state):
                reader.energized_tags[energized_count] = tag
                energized_count += 1
                max_squared_distance = max(max_squared_distance, squared_distance)
    return energized_count, math.sqrt(max_squared_distance)


@inline_kernel
def _energize_tag(reader: Reader, tag: int, t: float, rng_state: IntArray) -> bool:
    """Return whether `tag` would answer, and if so store its incident power and its antenna."""
    channel = reader.channel
    antenna, gain = _select_antenna(reader, tag)
    power = channel.power_at_read_range + gain + channel.temporal_fading_std * sample_normal(rng_state)
    if power + reader.tags[tag, TAG_SENSITIVITY] <= 0.0:
        return False
    if t < reader.silent_until[tag]:
        if reader.session >= 2:
            reader.silent_until[tag] = t + reader.persistence
        return False
    reader.incident_powers[tag] = power
    reader.best_antennas[tag] = antenna
    return True


@inline_kernel
def _select_antenna(reader: Reader, tag: int) -> tuple[int, float]:
    """Return the enabled antenna with the highest gain toward `tag`, and that gain in dB (-inf for none)."""
    poses = reader.antenna_poses
    best_antenna = 0
    best_gain = -math.inf
    best_score = -math.inf
    for antenna in range(len(poses)):
        if not reader.is_antenna_enabled[antenna]:
            continue
        x, y, yaw, beamwidth, z, pitch = poses[antenna]
        pose = AntennaPose(x, y, yaw, beamwidth, z, pitch)
        gain = compute_mean_gain(reader.channel, pose, reader.tags, tag)
        gain += get_spatial_fading(reader.channel, pose, antenna, reader.tags, tag)
        # Each tag prefers one antenna, which distributes the tags over antennas of equal gain.
        score = gain + ANTENNA_PREFERENCE_MARGIN * (tag % len(poses) == antenna)
        if score > best_score:
            best_antenna = antenna
            best_gain = gain
            best_score = score
    return best_antenna, best_gain
