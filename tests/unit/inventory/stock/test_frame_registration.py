import numpy as np
import pytest

from roundsman.inventory.geometry.transforms import IDENTITY
from roundsman.inventory.stock.frame_registration import register_frames, transform_positions


def create_positions(rng):
    """Return 500 true positions, and noisy ones of which a quarter have moved."""
    positions = np.column_stack([rng.uniform(0, 20, (500, 2)), np.full(500, 0.5)])
    measured_positions = positions + rng.normal(0, (0.3, 0.3, 0), positions.shape)
    measured_positions[::4, :2] = rng.uniform(0, 20, (125, 2))
    return positions, measured_positions


@pytest.mark.parametrize("seed", range(10))
def test_any_frame_is_found_despite_moved_tags(seed):
    rng = np.random.default_rng(seed)
    positions, measured_positions = create_positions(rng)
    frame = tuple(rng.uniform(-3, 3, 3) * (30, 30, 1))
    assert register_frames(measured_positions, positions) == IDENTITY
    assert register_frames(measured_positions, transform_positions(positions, frame)) == pytest.approx(
        frame, abs=0.15
    )


def test_unrelated_positions_have_no_frame():
    positions, measured_positions = create_positions(np.random.default_rng(0))
    assert register_frames(measured_positions[::-1], positions) is None


@pytest.mark.parametrize(("offset", "is_same_frame"), [(2.5, True), (20.0, False)])
def test_common_bias_of_a_cluster_is_no_frame(offset, is_same_frame):
    positions = np.column_stack([np.random.default_rng(0).normal(0, 1, (80, 2)), np.full(80, 1.2)])
    frame = register_frames(transform_positions(positions, (offset, 0.0, 1.0)), positions)
    assert (frame == IDENTITY) == is_same_frame
