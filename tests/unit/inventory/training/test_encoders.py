import pytest
import torch

from roundsman.inventory.policy.observation import OBSERVATION_SHAPES, SECTOR_COUNT
from roundsman.inventory.training.encoders import CartesianEncoder, PolarEncoder


def create_observation():
    return [torch.rand(3, *shape) for shape in OBSERVATION_SHAPES.values()]


def test_cartesian_encoder_matches_convolutions_of_the_unpacked_views():
    encoder = CartesianEncoder("fused", has_cnn_per_map=True)
    occupancy, radio, sensors = [(tensor * 255).round() / 255 for tensor in create_observation()]
    expected = encoder.fuse(torch.cat([encoder.cnns[0](occupancy), encoder.cnns[1](radio), sensors], dim=1))
    features, _ = encoder(encoder.pack(occupancy, radio, sensors))
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=0)


def test_cnn_of_a_withheld_map_gets_the_gradient_of_the_whole_batch():
    torch.manual_seed(0)
    encoder = CartesianEncoder("radio", has_cnn_per_map=True, width=0.5)
    for layer in encoder.cnns[0][:-1:2]:
        torch.nn.init.ones_(layer.bias)  # so that an empty view has a nonzero embedding
    occupancy, radio, sensors = [(tensor * 255).round() / 255 for tensor in create_observation()]
    radio[:, 1::2] = 0
    expected = encoder.fuse(
        torch.cat([encoder.cnns[0](0 * occupancy), encoder.cnns[1](radio), sensors], dim=1)
    )
    features, _ = encoder(encoder.pack(occupancy, radio, sensors))
    assert features.shape == (3, 96)
    torch.testing.assert_close(
        *(torch.autograd.grad(output.sum(), list(encoder.parameters())) for output in (features, expected)),
        atol=1e-3,
        rtol=1e-3,
    )


def test_balanced_encoder_is_more_sensitive_to_the_lidar_than_an_unbalanced_one():
    def measure_sensitivity(balance_inputs):
        torch.manual_seed(0)
        encoder = CartesianEncoder("raw", has_cnn_per_map=True, balance_inputs=balance_inputs)
        occupancy, radio, sensors = create_observation()
        far, near = (encoder(encoder.pack(occupancy, radio, scale * sensors))[0] for scale in (0.2, 0.3))
        return (near - far).norm()

    assert measure_sensitivity(True) > 5 * measure_sensitivity(False)


def test_polar_bearing_logits_rotate_with_the_scene():
    encoder = PolarEncoder("fused", channel_count=8)
    occupancy, radio, sensors = create_observation()
    for view in (occupancy, radio):  # rays along an axis lie between two pixels, so make those equal
        view[:, :, 7] = view[:, :, 8]
        view[:, :, :, 7] = view[:, :, :, 8]
    rotated_sensors = sensors.clone()
    rotated_sensors[:, :SECTOR_COUNT] = sensors[:, :SECTOR_COUNT].roll(SECTOR_COUNT // 4, 1)
    rotated_views = [view.rot90(-1, (2, 3)) for view in (occupancy, radio)]
    _, logits = encoder(encoder.pack(occupancy, radio, sensors))
    _, rotated_logits = encoder(encoder.pack(*rotated_views, rotated_sensors))
    torch.testing.assert_close(rotated_logits, logits.roll(encoder.RAY_COUNT // 4, 1))


@pytest.mark.parametrize(
    ("maps", "expected"),
    [
        ("fused", [True, True, True]),
        ("raw", [True, True, False]),
        ("occupancy", [True, False, False]),
        ("radio", [False, True, False]),
        ("none", [False, False, False]),
    ],
)
def test_map_selection_withholds_channels(maps, expected):
    """The three inputs are the occupancy map, the covered fraction and the uncovered obstacles."""
    for encoder in (CartesianEncoder(maps, has_cnn_per_map=False), PolarEncoder(maps, channel_count=8)):
        occupancy, radio, sensors = [torch.zeros(3, *shape) for shape in OBSERVATION_SHAPES.values()]
        occupancy[0] = 1
        radio[1, 0::2] = 1
        radio[2, 1::2] = 1
        assert encoder.pack(occupancy, radio, sensors).any(dim=1).bool().tolist() == expected
