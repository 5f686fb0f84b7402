"""Backscatter phases for given reads, with scattering, frequency hopping and errors in the antenna's pose."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d

CHANNELS = 902.75 + 0.5 * np.arange(50)  # MHz
DWELL_TIME = 0.2  # s on one channel
SPEED_OF_LIGHT = 3e8  # m/s
HEIGHT_DIFFERENCE_RANGE = (-1.0, 1.2)  # m from the antenna to a tag
SCATTERED_WAVE_COUNT = 12
SCATTERED_AMPLITUDE = 0.5  # RMS, relative to the direct wave; about 3 dB of fading
PHASE_STD = 0.1  # rad
POSE_DRIFT_STD = 0.02  # m, correlated over `POSE_DRIFT_SCALE` poses
POSE_DRIFT_SCALE = 10
POSE_JITTER_STD = 0.005  # m, independent for each pose


def simulate_phases(reads, trajectory, tag_positions, seed):
    """Return the phase in radians and the frequency in MHz of each read. `tag_positions` is by tag index."""
    rng = np.random.default_rng(seed)
    pose_times = trajectory.timed_poses[:, 0]
    drift = gaussian_filter1d(rng.normal(size=(2, len(pose_times))), POSE_DRIFT_SCALE)
    pose_errors = drift * POSE_DRIFT_STD / drift.std() + rng.normal(0, POSE_JITTER_STD, drift.shape)
    points = trajectory.interpolate_port_poses(reads.t, reads.ports)[:, :2]
    points = points + np.column_stack([np.interp(reads.t, pose_times, errors) for errors in pose_errors])
    slots = (reads.t / DWELL_TIME + 1e-6).astype(int)
    channels = rng.integers(len(CHANNELS), size=slots.max() + 1)[slots]
    wavenumbers = math.tau * CHANNELS[channels] * 1e6 / SPEED_OF_LIGHT

    def draw_for_each_tag(low, high):
        return rng.uniform(low, high, len(tag_positions))[reads.tag_indices]

    horizontal_distances = np.hypot(*(points - tag_positions[reads.tag_indices]).T)
    field = np.exp(
        1j * wavenumbers * np.hypot(horizontal_distances, draw_for_each_tag(*HEIGHT_DIFFERENCE_RANGE))
    )
    for _ in range(SCATTERED_WAVE_COUNT):
        bearings = draw_for_each_tag(0, math.tau)
        lengths = points[:, 0] * np.cos(bearings) + points[:, 1] * np.sin(bearings)
        wave = np.exp(1j * (wavenumbers * lengths + draw_for_each_tag(0, math.tau)))
        field += SCATTERED_AMPLITUDE / math.sqrt(SCATTERED_WAVE_COUNT) * wave
    channel_offsets = rng.uniform(0, math.tau, len(CHANNELS))[channels]
    phases = 2 * np.angle(field) + channel_offsets + rng.normal(0, PHASE_STD, len(field))
    return np.column_stack([phases % math.tau, CHANNELS[channels]])
