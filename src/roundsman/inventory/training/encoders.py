"""The encoders, which map an observation to features with a CNN for each map.

Each selects its inputs from the observation with `pack`, as bytes, which is the form that rollouts store.
"""

import math
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from roundsman.core.typing import IntArray
from roundsman.inventory.policy.observation import OBSERVATION_SHAPES, SECTOR_COUNT, VIEW_SIZE
from roundsman.inventory.policy.route_observer import ROUTES_SHAPE

type MapSelection = Literal["fused", "raw", "occupancy", "radio", "none"]
"""The maps that a policy gets. Only "fused" has the radio map's channel of uncovered obstacles."""

_MAX_BYTE = 255.0
_CHANNEL_COUNT = OBSERVATION_SHAPES["occupancy"][0]
_MAP_SIZE = math.prod(OBSERVATION_SHAPES["occupancy"])
_SENSOR_COUNT = OBSERVATION_SHAPES["sensors"][0]
_STATE_SIZE = _SENSOR_COUNT - SECTOR_COUNT  # the last action and the new tags
_ZERO_INDEX = 2 * _MAP_SIZE + _SENSOR_COUNT


class Encoder(nn.Module):
    """Maps packed observations (batch, input) to features, and to logits over evenly spaced bearings."""

    input_indices: Tensor

    def __init__(self, input_indices: IntArray, feature_size: int) -> None:
        super().__init__()
        self.feature_size = feature_size
        self.register_buffer("input_indices", torch.as_tensor(input_indices).flatten(), persistent=False)

    def pack(self, occupancy: Tensor, radio: Tensor, sensors: Tensor, routes: Tensor | None = None) -> Tensor:
        """Return the encoder's inputs from a batch of observations, as uint8."""
        zeros = torch.zeros_like(sensors[:, :1])
        parts = [occupancy.flatten(1), radio.flatten(1), sensors, zeros]
        values = torch.cat(parts if routes is None else [*parts, routes.flatten(1)], dim=1)
        return values.index_select(1, self.input_indices).mul_(_MAX_BYTE).add_(0.5).to(torch.uint8)


class CartesianEncoder(Encoder):
    """The paper's design: 2D convolutions of each view. Without `has_cnn_per_map`, one CNN takes both."""

    FEATURE_SIZE = 192
    CNN_CHANNELS = (16, 32, 64)  # of each layer's output
    # Without these, the maps' embeddings outweigh the sectors, which are few and vary little.
    BALANCED_MAP_GAIN = 0.2
    BALANCED_SECTOR_GAIN = 8.0
    TYPICAL_SECTOR_VALUE = 0.15

    def __init__(
        self, maps: MapSelection, has_cnn_per_map: bool, width: float = 1.0, balance_inputs: bool = False
    ) -> None:
        views = np.stack(_get_view_indices(maps))
        if not has_cnn_per_map:
            views = views.reshape(1, -1, VIEW_SIZE, VIEW_SIZE)
        sensor_indices = 2 * _MAP_SIZE + np.arange(_SENSOR_COUNT)
        feature_size, *channel_counts = scale_sizes((self.FEATURE_SIZE, *self.CNN_CHANNELS), width)
        super().__init__(np.append(np.moveaxis(views, 1, -1), sensor_indices), feature_size)
        self._is_balanced = balance_inputs
        self._is_withheld = [bool((view == _ZERO_INDEX).all()) for view in views]
        self.cnns = nn.ModuleList(self._create_cnn((len(view), *channel_counts)) for view in views)
        cnn_output_size = channel_counts[-1] * (VIEW_SIZE // 2 ** len(channel_counts)) ** 2
        self.fuse = nn.Sequential(
            initialize_layer(nn.Linear(len(views) * cnn_output_size + _SENSOR_COUNT, feature_size)),
            nn.LayerNorm(feature_size),
            nn.ReLU(),
        )

    def forward(self, inputs: Tensor) -> tuple[Tensor, None]:
        # Slices, because ONNX Runtime cannot split uint8.
        view_size = 2 * _MAP_SIZE // len(self.cnns)
        views = [inputs[:, start : start + view_size] for start in range(0, 2 * _MAP_SIZE, view_size)]
        sensors = inputs[:, 2 * _MAP_SIZE :]
        embeddings = []
        for cnn, view, is_withheld in zip(self.cnns, views, self._is_withheld, strict=True):
            # A withheld view is zero in every row, so one row gives the embedding of all.
            images = (view[:1] if is_withheld else view).float().div_(_MAX_BYTE)
            embedding = cnn(images.unflatten(1, (VIEW_SIZE, VIEW_SIZE, -1)).movedim(-1, 1))
            embeddings.append(embedding.expand(inputs.shape[0], -1))
        sectors, action, new_tags = (sensors / _MAX_BYTE).split([SECTOR_COUNT, _STATE_SIZE - 1, 1], dim=1)
        if self._is_balanced:
            embeddings = [self.BALANCED_MAP_GAIN * embedding for embedding in embeddings]
            sectors = self.BALANCED_SECTOR_GAIN * (sectors - self.TYPICAL_SECTOR_VALUE)
            action, new_tags = 2 * action - 1, 2 * new_tags
        return self.fuse(torch.cat([*embeddings, sectors, action, new_tags], dim=1)), None

    def _create_cnn(self, channel_counts: tuple[int, ...]) -> nn.Sequential:
        """Return a CNN with a flat output, whose layers each halve the image's width and height."""
        cnn = nn.Sequential()
        for in_channels, out_channels in pairwise(channel_counts):
            convolution = nn.Conv2d(in_channels, out_channels, kernel_size=3, stride=2, padding=1)
            cnn.extend([initialize_layer(convolution), nn.ReLU(inplace=True)])
        return cnn.append(nn.Flatten())


class PolarEncoder(Encoder):
    """Circular convolutions over rays from the robot, which end in attention over the rays' bearings.

    All bearings share their weights, so one example teaches every rotation of its scene.
    """

    RAY_COUNT = ROUTES_SHAPE[0]
    FINE_RADII = tuple(np.arange(1.2, 8))  # pixels, in the finest view
    COARSE_RADII = tuple(np.arange(3.2, 8))  # in the others, whose centers the finer view has shown
    HEADING_RAYS = (0, 2, -2, 6, -6)  # those that the robot may drive into within one decision
    bearing_codes: Tensor
    heading_rays: Tensor

    def __init__(self, maps: MapSelection, channel_count: int, has_routes: bool = False) -> None:
        occupancy, radio = map(self._sample_rays, _get_view_indices(maps))
        sector_stride = SECTOR_COUNT // self.RAY_COUNT
        sectors = (sector_stride * np.arange(self.RAY_COUNT)[:, None] + (-1, 0, 1)) % SECTOR_COUNT
        occupancy = np.hstack([occupancy, 2 * _MAP_SIZE + sectors])
        routes = _ZERO_INDEX + 1 + np.arange(math.prod(ROUTES_SHAPE) if has_routes else 0)
        state_indices = 2 * _MAP_SIZE + SECTOR_COUNT + np.arange(_STATE_SIZE)
        indices = np.concatenate([occupancy.ravel(), radio.ravel(), routes, state_indices])
        super().__init__(indices, 4 * channel_count)
        self._input_sizes = [occupancy.size, radio.size, routes.size, _STATE_SIZE]
        self.occupancy_layer = nn.Linear(occupancy.shape[1], channel_count)
        self.radio_layer = nn.Linear(radio.shape[1], channel_count)
        self.route_layer = nn.Linear(ROUTES_SHAPE[1], channel_count) if has_routes else None
        self.fusion_layer = nn.Linear((2 + has_routes) * channel_count, channel_count)
        self.near_convolution = CircularConvolution(channel_count, dilation=1)
        self.wide_convolution = CircularConvolution(channel_count, dilation=3)
        self.bearing_bias = nn.Parameter(torch.zeros(self.RAY_COUNT, channel_count))
        self.context_layer = nn.Linear(channel_count + _STATE_SIZE, channel_count)
        self.attention_layer = nn.Linear(channel_count, 1)
        bearings = torch.arange(self.RAY_COUNT) * math.tau / self.RAY_COUNT
        turns = torch.atan2(bearings.sin(), bearings.cos()) / math.pi
        turns[self.RAY_COUNT // 2] = 0.0  # straight back is as far to the left as to the right
        codes = torch.stack([bearings.cos(), bearings.sin(), turns], dim=1)
        self.register_buffer("bearing_codes", torch.cat([2 * codes, 3 * torch.eye(self.RAY_COUNT)], 1), False)
        self.register_buffer("heading_rays", torch.tensor(self.HEADING_RAYS) % self.RAY_COUNT, False)
        summary_size = (
            (2 + len(self.HEADING_RAYS)) * channel_count + _STATE_SIZE + self.bearing_codes.shape[1]
        )
        self.output_layer = nn.Linear(summary_size, self.feature_size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        # The maps are sparse, and learn faster at twice their scale.
        occupancy, radio, routes, state = (inputs * (2 / _MAX_BYTE)).split(self._input_sizes, dim=1)
        occupancy = self.occupancy_layer(occupancy.unflatten(1, (self.RAY_COUNT, -1)))
        radio = self.radio_layer(radio.unflatten(1, (self.RAY_COUNT, -1)))
        embeddings = [occupancy, radio]
        if self.route_layer is not None:
            embeddings.append(self.route_layer(2 * routes.unflatten(1, ROUTES_SHAPE)))
        rays = self.fusion_layer(torch.cat(embeddings, dim=2).relu()).relu()
        rays = rays + self.near_convolution(rays).relu()
        context = torch.cat([rays.amax(dim=1), state - 1], dim=1)
        candidates = self.wide_convolution(rays) + self.bearing_bias + self.context_layer(context)[:, None]
        candidates = candidates.relu()
        logits = 3 * self.attention_layer(candidates)[..., 0]
        attention = logits.softmax(dim=1)
        summary = [
            context,
            (attention[..., None] * candidates).sum(dim=1),
            attention @ self.bearing_codes,
            rays.index_select(1, self.heading_rays).flatten(1),
        ]
        return self.output_layer(torch.cat(summary, dim=1)).relu(), logits

    def _sample_rays(self, view: IntArray) -> IntArray:
        """Return the elements of `view` (channel, row, column) along each ray, as (ray, sample)."""
        bearings = np.arange(self.RAY_COUNT)[:, None] * math.tau / self.RAY_COUNT
        samples = []
        for channel, image in enumerate(view):
            radii = self.FINE_RADII if channel < 2 else self.COARSE_RADII
            rows, columns = (
                np.floor(VIEW_SIZE / 2 + 1e-6 + component * radii).astype(np.int64)
                for component in (np.sin(bearings), np.cos(bearings))
            )
            samples.append(image[rows, columns])
        return np.hstack(samples)


class CircularConvolution(nn.Module):
    """A convolution with three taps over the second axis of (batch, bearing, channel), as one product."""

    def __init__(self, channel_count: int, dilation: int) -> None:
        super().__init__()
        self._dilation = dilation
        self.taps = nn.Linear(3 * channel_count, channel_count)

    def forward(self, rays: Tensor) -> Tensor:
        neighborhoods = [rays.roll(self._dilation, 1), rays, rays.roll(-self._dilation, 1)]
        output: Tensor = self.taps(torch.cat(neighborhoods, dim=2))
        return output


def scale_sizes(sizes: tuple[int, ...], width: float) -> tuple[int, ...]:
    """Return the layer `sizes` multiplied by `width`."""
    return tuple(round(size * width) for size in sizes)


def initialize_layer(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Module:
    """Give `layer` orthogonal weights and zero biases, and return it."""
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _get_view_indices(maps: MapSelection) -> tuple[IntArray, IntArray]:
    """Return the index of each pixel of the two views, or `_ZERO_INDEX` where `maps` withholds it."""
    occupancy, radio = np.arange(2 * _MAP_SIZE).reshape(2, _CHANNEL_COUNT, VIEW_SIZE, VIEW_SIZE)
    if maps != "fused":
        radio[1::2] = _ZERO_INDEX
    if maps in ("radio", "none"):
        occupancy[:] = _ZERO_INDEX
    if maps in ("occupancy", "none"):
        radio[:] = _ZERO_INDEX
    return occupancy, radio
