"""An RFID channel model that is independent of the simulator's: tags at all heights over a reflecting floor.

It has two-ray propagation, Rician fading, frequency hopping, random tag orientations and RSSI in whole dB.
Obstacles block the signal, except within `MAX_PENETRATION_DEPTH` of the tag.
"""

import math

import numpy as np
from scipy.spatial import KDTree

from roundsman.inventory.stock.read_table import ReadTable
from roundsman.inventory.stock.trajectory import compute_effective_distance

ANTENNA_HEIGHT = 1.0  # m
TAG_HEIGHT_RANGE = (0.3, 1.8)  # m
TAG_GAIN_STD = 2.0  # dB
FLOOR_REFLECTION_COEFFICIENT = -0.35
RICIAN_K_FACTOR = 8.0
FREQUENCY_RANGE = (902e6, 928e6)  # Hz
SPEED_OF_LIGHT = 3e8  # m/s
RSSI_AT_ACTIVATION = -72.0  # dBm
MAX_PENETRATION_DEPTH = 0.5  # m
ROUND_RATE = 4  # Hz; the antennas take one round each in turn


def simulate_multipath_reads(trajectory, tag_positions, seed):
    """Return the indices of the `tag_positions` (n, 2) read along `trajectory`, and a `ReadTable`."""
    rng = np.random.default_rng(seed)
    ports = trajectory.robot.ports
    read_range = trajectory.robot.read_range
    heights = rng.uniform(*TAG_HEIGHT_RANGE, len(tag_positions))
    orientations = rng.uniform(0, math.pi, len(tag_positions))
    gains = rng.normal(0, TAG_GAIN_STD, len(tag_positions))
    tree = KDTree(tag_positions)
    rows = []
    for round_index, t in enumerate(np.arange(0, trajectory.timed_poses[-1, 0], 1 / ROUND_RATE)):
        antenna = round_index % len(ports)
        x, y, yaw, beamwidth = trajectory.interpolate_antenna_poses(np.array([t]), np.array([antenna]))[0]
        tags = np.array(tree.query_ball_point((x, y), 1.5 * read_range), int)
        dx, dy = (tag_positions[tags] - (x, y)).T
        bearings = np.arctan2(dy, dx)
        amplitudes = _sample_channel_amplitudes(np.hypot(dx, dy), heights[tags], rng)
        amplitudes *= 0.4 + 0.6 * abs(np.sin(bearings - orientations[tags]))  # the tag's dipole pattern
        if beamwidth:
            amplitudes *= np.maximum(np.cos(bearings - yaw), 0.2) ** 1.9
        link_margins = 20 * np.log10(amplitudes * read_range) + gains[tags]
        is_energized = link_margins > 0
        omnidirectional_antenna = np.array([[x, y, 0.0, 0.0]])
        for tag, link_margin in zip(tags[is_energized], link_margins[is_energized], strict=True):
            distance = compute_effective_distance(
                trajectory.occupancy_map, omnidirectional_antenna, *tag_positions[tag], MAX_PENETRATION_DEPTH
            )
            if distance < math.inf:
                rows.append(
                    (tag, t, round(2 * link_margin + RSSI_AT_ACTIVATION - gains[tag]), ports[antenna])
                )
    read_tags, times, rssi, read_ports = np.transpose(rows)
    tag_indices, epc_indices = np.unique(read_tags.astype(int), return_inverse=True)
    epcs = [str(tag_index) for tag_index in tag_indices]
    return tag_indices, ReadTable(
        epcs, epc_indices, times, rssi, read_ports.astype(int), np.ones(len(times), int)
    )


def _sample_channel_amplitudes(horizontal_distances, heights, rng):
    """Return the field amplitude at each tag, in 1/m: a fading direct ray plus its floor reflection."""
    direct_lengths = np.hypot(horizontal_distances, heights - ANTENNA_HEIGHT)
    reflected_lengths = np.hypot(horizontal_distances, heights + ANTENNA_HEIGHT)
    phases = math.tau * (reflected_lengths - direct_lengths) * rng.uniform(*FREQUENCY_RANGE) / SPEED_OF_LIGHT
    scattering = rng.normal(0, math.sqrt(0.5 / RICIAN_K_FACTOR), (len(heights), 2)) @ (1, 1j)
    direct_field = (1 + scattering) / direct_lengths
    reflected_field = FLOOR_REFLECTION_COEFFICIENT * np.exp(1j * phases) / reflected_lengths
    return abs(direct_field + reflected_field)
