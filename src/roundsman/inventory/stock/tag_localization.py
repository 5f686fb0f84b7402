"""Tag positions by grid search over the RSSI likelihood and a prior from the occupancy map."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.parallel import get_cpu_count
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, RosMap
from roundsman.inventory.stock.phase_localization import refine_positions
from roundsman.inventory.stock.position_prior import PositionPrior, create_disk_grid
from roundsman.inventory.stock.read_table import ReadTable, select_evenly
from roundsman.inventory.stock.rssi_model import (
    BUFFER_SIZE,
    COS_HALF_BEAMWIDTH,
    COS_YAW,
    POINT_COST,
    POINT_X,
    POINT_Y,
    RSSI,
    SIN_YAW,
    WEIGHT,
    PathLossModel,
    RssiModelConfig,
    RssiSamples,
    X,
    Y,
    average_rssi,
    compute_negative_log_likelihoods,
    fit_path_loss_model,
)
from roundsman.inventory.stock.trajectory import Trajectory, compute_cos_sin

ERROR, COST = 2, 3  # columns of the estimates of `localize_tags`, after x and y
BIN_BITS = 6  # for each axis of a sample's key, so bins that are 64 apart share a key
BIN_MASK = 2**BIN_BITS - 1
TAGS_PER_TASK = 5000
NEGLIGIBLE_COST = 30.0  # nats above the minimum
SEARCH_STEP_COUNT = 6.4  # grid steps in the search radius


# In steps of the search grid. The sizes are multiples of the processor's vector length.
SEARCH_GRID = create_disk_grid(128, 1.0)
REFINEMENT_GRID = create_disk_grid(32, 0.33)


class TagLocalizationConfig(NamedTuple):
    """Sampling, search grid and position prior. Costs are negative log-probabilities."""

    position_bin_size: float = 0.2  # m within which reads are averaged
    yaw_bin_size: float = 0.3  # rad within which a directional antenna's reads are averaged
    max_sample_count: int = 64  # per tag
    model_fit_tag_count: int = 150  # tags to which the path loss model is fitted
    search_radius: float = 0.7  # read ranges around the sample with the highest RSSI
    # A tag above or below a directional antenna's beam is read only from afar, so that disk lies ahead.
    beam_search_offset: float = 0.7  # read ranges
    beam_search_radius: float = 1.1
    # The prior is piecewise linear in the distance to the nearest occupied cell. Stock over free space is
    # possible, because the lidar sees only the legs of a table.
    free_space_distances: tuple[float, ...] = (0.0, 0.2, 0.7, 1.2)  # m
    free_space_costs: tuple[float, ...] = (0.5, 3.5, 4.5, 6.0)
    obstacle_depths: tuple[float, ...] = (0.3, 0.6)  # m, in occupied and unknown cells
    obstacle_costs: tuple[float, ...] = (0.0, 4.0)
    off_map_cost: float = 4.0
    prior_blur_std: float = 0.22  # grid steps
    rssi_model: RssiModelConfig = RssiModelConfig()


def estimate_tag_positions(
    reads: ReadTable, trajectory: Trajectory, config: TagLocalizationConfig = TagLocalizationConfig()
) -> FloatArray:
    """Return x, y and the RMS error in meters of each tag, with shape (len(reads.epcs), 3).

    The row of a tag that was never read at a known pose is NaN.
    """
    samples = _collect_samples(reads, trajectory, config)
    prior = build_position_prior(trajectory.occupancy_map, trajectory.robot.read_range, config)
    estimates = np.full((len(reads.epcs), 4), math.nan)
    sampled_tags = np.flatnonzero(np.diff(samples.start_indices))
    if len(sampled_tags):
        with ThreadPoolExecutor(get_cpu_count()) as executor:

            def update_estimates(tag_indices: IntArray, model: PathLossModel) -> float:
                """Localize the given tags, and return the sum of their costs."""
                batches = np.array_split(
                    tag_indices, get_cpu_count() * (1 + len(tag_indices) // TAGS_PER_TASK)
                )
                localize_batch = partial(localize_tags, estimates, samples, prior, model, config=config)
                list(executor.map(localize_batch, batches))
                return float(estimates[tag_indices, COST].sum())

            # A contiguous copy has the array type for which the kernel is compiled.
            fit_tags = sampled_tags[:: 1 + len(sampled_tags) // config.model_fit_tag_count].copy()
            model = fit_path_loss_model(samples, partial(update_estimates, fit_tags), config.rssi_model)
            update_estimates(sampled_tags, model)
    if reads.phases is not None:
        refine_positions(estimates, reads, trajectory, prior)
    estimates[:, ERROR] = np.hypot(estimates[:, ERROR], trajectory.position_error)
    return estimates[:, :COST]


def build_position_prior(
    occupancy_map: RosMap, read_range: float, config: TagLocalizationConfig
) -> PositionPrior:
    """Return a prior that favors positions at or just behind a surface."""
    cells, resolution, (origin_x, origin_y, _) = occupancy_map
    distances = np.asarray(ndimage.distance_transform_edt(cells != OCCUPIED)) * resolution
    free_space_costs = np.interp(distances, config.free_space_distances, config.free_space_costs)
    obstacle_costs = np.interp(distances, config.obstacle_depths, config.obstacle_costs)
    costs = np.where(cells == FREE, free_space_costs, obstacle_costs)
    # Without the blur, a thin surface could lie between the points of the search grid.
    blur_std = config.prior_blur_std * config.search_radius * read_range / SEARCH_STEP_COUNT
    probabilities = ndimage.gaussian_filter(np.exp(-costs), blur_std / resolution)
    return PositionPrior(-np.log(probabilities), origin_x, origin_y, resolution, read_range)


def _collect_samples(reads: ReadTable, trajectory: Trajectory, config: TagLocalizationConfig) -> RssiSamples:
    """Average the reads that have a pose by tag, port and pose bin."""
    antenna_poses = trajectory.interpolate_port_poses(reads.t, reads.ports).T
    has_pose = np.isfinite(antenna_poses[0])
    rows = slice(None) if has_pose.all() else has_pose  # a slice copies nothing
    x, y, yaw, beamwidth = antenna_poses[:, rows]
    bin_coordinates = [x / config.position_bin_size, y / config.position_bin_size]
    antenna_columns = [x, y]
    if beamwidth.any():
        bin_coordinates.append(yaw % math.tau / config.yaw_bin_size * (beamwidth > 0))
        antenna_columns += [*compute_cos_sin(yaw), compute_cos_sin(beamwidth / 2)[0]]
    read_keys = reads.tag_indices[rows] << BIN_BITS | reads.ports[rows] & BIN_MASK
    for coordinate in bin_coordinates:
        read_keys <<= BIN_BITS
        read_keys |= np.floor(coordinate, out=coordinate).astype(np.int64) & BIN_MASK
    sample_keys, sample_indices, read_counts = np.unique(read_keys, return_inverse=True, return_counts=True)
    sample_tags = sample_keys >> BIN_BITS * (len(bin_coordinates) + 1)
    kept_samples = select_evenly(sample_tags, config.max_sample_count)

    samples = np.ones((len(kept_samples), WEIGHT + 1))  # 1 is an omnidirectional `COS_HALF_BEAMWIDTH`
    for column, values in enumerate(antenna_columns):
        samples[:, column] = (np.bincount(sample_indices, values) / read_counts)[kept_samples]
    for column, values in zip((RSSI, WEIGHT), average_rssi(sample_indices, reads.rssi[rows]), strict=True):
        samples[:, column] = values[kept_samples]
    return RssiSamples(np.searchsorted(sample_tags[kept_samples], np.arange(len(reads.epcs) + 1)), samples)


def localize_tags(
    estimates: FloatArray,
    samples: RssiSamples,
    prior: PositionPrior,
    model: PathLossModel,
    tag_indices: IntArray,
    config: TagLocalizationConfig,
) -> None:
    """Write x, y, the RMS error and the negative log evidence of each given tag to its row of `estimates`."""
    buffer = np.empty(BUFFER_SIZE, np.float32)
    _search_grid(estimates, samples, prior, model, tag_indices, buffer, config)


@kernel
def _search_grid(
    estimates: FloatArray,
    samples: RssiSamples,
    prior: PositionPrior,
    model: PathLossModel,
    tag_indices: IntArray,
    buffer: FloatArray,
    config: TagLocalizationConfig,
) -> None:
    """Evaluate each tag's posterior on a disk, then on a fine grid around its mode.

    The position is the mean over the fine grid. The global mean would lie between the mode and its mirror
    image across the robot's path. The error is over the whole disk, so it includes that image.
    """
    for tag_index in tag_indices:
        rows = samples.rows[samples.start_indices[tag_index] : samples.start_indices[tag_index + 1]]
        row = _find_strongest_row(rows)
        is_directional = rows[row, COS_HALF_BEAMWIDTH] < 1.0
        offset = config.beam_search_offset * prior.read_range if is_directional else 0.0
        radius = config.beam_search_radius if is_directional else config.search_radius
        coarse_step = radius * prior.read_range / SEARCH_STEP_COUNT
        x, y = rows[row, X] + offset * rows[row, COS_YAW], rows[row, Y] + offset * rows[row, SIN_YAW]
        mean_x = mean_y = variance = 0.0
        for is_coarse in (True, False):
            grid = SEARCH_GRID if is_coarse else REFINEMENT_GRID
            point_count = grid.shape[1]
            for point in range(point_count):
                buffer[POINT_X + point] = grid[0, point] * np.float32(coarse_step)
                buffer[POINT_Y + point] = grid[1, point] * np.float32(coarse_step)
            compute_negative_log_likelihoods(
                buffer, point_count, rows, (x, y), model, prior.read_range, config.rssi_model
            )
            mode = _add_prior_costs(buffer, point_count, prior, x, y, config.off_map_cost)
            min_cost = buffer[POINT_COST + mode]
            sum_weights, dx, dy, mean_square = _compute_moments(buffer, point_count, min_cost)
            if is_coarse:
                estimates[tag_index, COST] = min_cost - math.log(sum_weights)
                mean_x, mean_y, variance = x + dx, y + dy, mean_square - dx * dx - dy * dy
                dx, dy = buffer[POINT_X + mode], buffer[POINT_Y + mode]
            x += dx
            y += dy
        grid_variance = coarse_step**2 / 4
        estimates[tag_index, X] = x
        estimates[tag_index, Y] = y
        estimates[tag_index, ERROR] = math.sqrt(
            variance + (x - mean_x) ** 2 + (y - mean_y) ** 2 + grid_variance
        )


@inline_kernel
def _find_strongest_row(rows: FloatArray) -> int:
    """Return the index of the sample with the highest RSSI, or 0 if none has one."""
    strongest_index = 0
    for index in range(len(rows)):
        if rows[index, WEIGHT] and rows[index, RSSI] > rows[strongest_index, RSSI]:
            strongest_index = index
    return strongest_index


@inline_kernel
def _add_prior_costs(
    buffer: FloatArray, point_count: int, prior: PositionPrior, x: float, y: float, off_map_cost: float
) -> int:
    """Add the prior to the cost of each point around (x, y), and return the index of the lowest cost."""
    cells_per_meter = 1.0 / prior.resolution
    center_row, center_column = (y - prior.origin_y) * cells_per_meter, (x - prior.origin_x) * cells_per_meter
    row_count, column_count = prior.costs.shape
    mode, min_cost = 0, math.inf
    for point in range(point_count):
        row = center_row + buffer[POINT_Y + point] * cells_per_meter
        column = center_column + buffer[POINT_X + point] * cells_per_meter
        is_on_map = 0.0 <= row < row_count and 0.0 <= column < column_count
        cost = buffer[POINT_COST + point] + (
            prior.costs[int(row), int(column)] if is_on_map else off_map_cost
        )
        buffer[POINT_COST + point] = cost
        if cost < min_cost:
            mode, min_cost = point, cost
    return mode


@inline_kernel
def _compute_moments(
    buffer: FloatArray, point_count: int, min_cost: float
) -> tuple[float, float, float, float]:
    """Return the sum of the points' weights, exp(`min_cost` - cost), and their mean x, y and x² + y²."""
    for point in range(point_count):
        # exp(-a) as (1 - a / 1024) ** 1024, which vectorizes. The cap avoids denormal numbers.
        excess_cost = min(buffer[POINT_COST + point] - min_cost, np.float32(NEGLIGIBLE_COST))
        weight = np.float32(1.0) - excess_cost * np.float32(2.0**-10)
        for _ in range(10):
            weight *= weight
        buffer[POINT_COST + point] = weight
    sum_weights = sum_x = sum_y = sum_squares = 0.0
    for point in range(point_count):
        weight, x, y = buffer[POINT_COST + point], buffer[POINT_X + point], buffer[POINT_Y + point]
        sum_weights += weight
        sum_x += weight * x
        sum_y += weight * y
        sum_squares += weight * (x * x + y * y)
    return sum_weights, sum_x / sum_weights, sum_y / sum_weights, sum_squares / sum_weights
