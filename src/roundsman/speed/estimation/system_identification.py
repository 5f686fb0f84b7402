"""Identification of the vehicle model from recorded laps, by warm-started nonlinear least squares."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.gyro_calibration import GyroCalibration, GyroCalibrationConfig, calibrate_gyro
from roundsman.speed.estimation.landmarks import LandmarkConfig, compute_marker_times, find_passages
from roundsman.speed.estimation.lap_dataset import (
    LOAD,
    VOLTAGE,
    LapDataset,
    Rollout,
    create_disturbances,
    create_lap_dataset,
    simulate_laps,
)
from roundsman.speed.estimation.least_squares_problem import (
    Estimate,
    LeastSquaresConfig,
    LeastSquaresProblem,
    Solution,
)
from roundsman.speed.estimation.model_fit import ModelFit
from roundsman.speed.estimation.parameter_priors import (
    COMMAND_DELAY,
    MAX_ACCELERATION,
    MOTOR_LAG,
    PARAMETER_COUNT,
    RESPONSE_RATE,
    TOP_SPEED,
    ModelPriors,
    ParameterSpace,
)
from roundsman.speed.estimation.speed_samples import SpeedSampleConfig, SpeedSamples, create_speed_samples
from roundsman.speed.estimation.track_map import integrate_yaw_rate
from roundsman.speed.lap import Lap, LapStart


class IdentificationConfig(NamedTuple):
    first_lap_count: int = 3  # always fitted, because they contain the coast tests
    recent_lap_count: int = 5
    full_weight_lap_count: int = 3  # the newest laps
    forgetting_factor: float = 0.88  # weight of each older lap relative to the next
    min_lap_weight: float = 0.1
    max_iteration_count: int = 10  # of a solution; most converge in fewer
    warm_iteration_count: int = 4  # the same for the convex solution that starts from a previous fit
    slow_response_rate: float = 0.8  # 1/s, initial value of the first fit's second start
    traction_growth: float = 1.25  # of the peak acceleration in one lap, above which its limit is searched
    traction_restart_ratio: float = 0.6  # initial max_acceleration over the peak, for that start
    reached_traction_ratio: float = 1.5  # max_acceleration over the peak, below which it has been reached
    min_traction_evidence: float = 6.0  # log posterior ratio, from which a traction limit is accepted
    # Of the load and the coasting error. The weight is a number of degrees of freedom.
    prior_disturbance_stds: tuple[float, float] = (0.012, 0.02)
    prior_disturbance_weight: float = 1.0
    timing_conditioning: float = 0.9  # fraction of the covariance explained by the timing that is removed
    max_origin_shift: float = 0.12  # laps, from the first lap's end to the modeled start, without markers
    first_turn_angle: float = 10.0  # degrees
    priors: ModelPriors = ModelPriors()
    gyro_calibration: GyroCalibrationConfig = GyroCalibrationConfig()
    landmarks: LandmarkConfig = LandmarkConfig()
    speed_samples: SpeedSampleConfig = SpeedSampleConfig()
    least_squares: LeastSquaresConfig = LeastSquaresConfig()


type _ProblemFactory = Callable[[SpeedSamples], LeastSquaresProblem]


def identify_model(
    laps: list[Lap],
    previous_fit: ModelFit | None,
    rest_roll: float,
    config: IdentificationConfig = IdentificationConfig(),
) -> ModelFit:
    """Fit the model to the first and the most recent valid laps, starting from `previous_fit`.

    `laps` is every lap so far, and includes at least two valid laps. `rest_roll` is the roll in degrees that
    was read before the first.
    """
    handshake = laps[-1].vehicle
    valid_indices = [index for index, lap in enumerate(laps) if lap.is_valid]
    lap_indices = _select_lap_indices(laps, valid_indices, config)
    is_continuation = [laps[index].start == "flying" and index - 1 in lap_indices for index in lap_indices]
    dataset = create_lap_dataset([laps[index] for index in lap_indices], is_continuation)
    has_stop = [False, *(_has_stop(laps[i + 1 : j + 1]) for i, j in pairwise(lap_indices))]
    gyro = calibrate_gyro(dataset, has_stop, handshake.critical_roll, rest_roll, config.gyro_calibration)

    space = ParameterSpace(config.priors, _get_median_throttle(dataset, 0))
    estimate = _create_initial_estimate(dataset, space, lap_indices, has_stop, previous_fit, config)
    if previous_fit and len(lap_indices) < len(valid_indices):
        space.anchor_priors(estimate.parameters)
    model = space.decode_model(estimate.parameters)
    distance = simulate_laps(model, estimate.disturbances, dataset).distance
    position = _interpolate_markers(dataset, distance, handshake.has_markers)
    if previous_fit and not handshake.has_markers:
        _extrapolate_lap_starts(dataset, distance, position, config)
    passages = find_passages(dataset, position, handshake.has_markers, gyro.lag, config.landmarks)
    if not dataset.has_yaw_rate or len(passages.t) < 2 * dataset.lap_count:
        # A circle has no turn with an end, so its virtual markers are the only landmarks.
        passages = find_passages(dataset, position, True, gyro.lag, config.landmarks)
    estimate = estimate._replace(positions=passages.positions)

    ages = np.maximum(lap_indices[-1] - np.array(lap_indices) + 1 - config.full_weight_lap_count, 0)
    omitted_durations = [sum(lap.duration for lap in laps[i + 1 : j]) for i, j in pairwise(lap_indices)]
    create_problem = partial(
        LeastSquaresProblem,
        dataset,
        space,
        passages,
        lap_weights=np.maximum(config.forgetting_factor**ages, config.min_lap_weight),
        omitted_durations=np.where(has_stop, math.inf, [0.0, *omitted_durations]),
        config=config.least_squares,
    )
    problem, solution = _solve_problem(create_problem, dataset, gyro, estimate, previous_fit, config)
    covariance = linalg.cho_solve(linalg.cho_factor(solution.information), np.eye(len(solution.information)))
    estimate = solution.estimate

    rollout = problem.simulate_laps(estimate)
    position = problem.reconstruct_position(estimate, rollout)
    if handshake.has_markers:
        markers = _estimate_markers(dataset, position)
        position -= markers[0]
        markers -= markers[0]
    else:
        markers = np.linspace(0, 1, dataset.marker_indices.shape[1])
        position -= _estimate_origin(dataset, gyro, position, lap_indices, previous_fit, config)
    last_voltage_index = PARAMETER_COUNT + estimate.disturbances.shape[1] - 1
    indices = [*range(PARAMETER_COUNT), last_voltage_index]
    # The filter does not model errors of the timing, which offset a part of the other errors.
    timing = [MOTOR_LAG, COMMAND_DELAY]
    errors = covariance[np.ix_(indices, indices)]
    explained = errors[:, timing] @ np.linalg.solve(errors[np.ix_(timing, timing)], errors[timing])
    errors = errors - config.timing_conditioning * explained
    return ModelFit(
        model=space.decode_model(estimate.parameters)._replace(
            roll_bias=gyro.bias, max_drag_speed=_find_max_coast_speed(rollout)
        ),
        model_errors=space.decode_errors(estimate.parameters, errors),
        gyro=gyro,
        dataset=dataset,
        lap_indices=lap_indices,
        frames=np.cumsum([not (lap.is_valid and lap.start == LapStart.FLYING) for lap in laps])[lap_indices]
        * (not handshake.has_markers),
        disturbances=estimate.disturbances,
        disturbance_stds=_estimate_disturbance_stds(
            problem, estimate, covariance, dataset.intervals_per_lap, config
        ),
        markers=markers,
        position=position,
        is_located=problem.is_located,
        speed=rollout.speed,
    )


def _select_lap_indices(laps: list[Lap], valid_indices: list[int], config: IdentificationConfig) -> list[int]:
    """Return the first and the recent valid laps. Laps without a yaw rate are dropped once enough have it."""
    indices = [index for index in valid_indices if laps[index].yaw_rate]
    if len(indices) <= config.first_lap_count or indices[-1] != valid_indices[-1]:
        indices = valid_indices
    return sorted({*indices[: config.first_lap_count], *indices[-config.recent_lap_count :]})


def _has_stop(laps: list[Lap]) -> bool:
    return any(lap.start != LapStart.FLYING for lap in laps)


def _get_median_throttle(dataset: LapDataset, lap_index: int) -> float:
    """Return the median throttle of a lap after its first segment, and at least 1."""
    start, end = dataset.marker_indices[lap_index, [1, -1]]
    return max(float(np.median(dataset.throttle[start:end])), 1.0)


def _create_initial_estimate(
    dataset: LapDataset,
    space: ParameterSpace,
    lap_indices: list[int],
    has_stop: list[bool],
    previous_fit: ModelFit | None,
    config: IdentificationConfig,
) -> Estimate:
    """Start from `previous_fit` if there is one, else from the priors. The positions are left empty."""
    disturbances = create_disturbances(dataset, 1.0)
    by_lap = disturbances.reshape(3, dataset.lap_count, dataset.intervals_per_lap)
    if previous_fit is None:
        for index in np.flatnonzero(has_stop).tolist():  # every startup ramp ends at a similar speed
            by_lap[VOLTAGE, index:] = _get_median_throttle(dataset, 0) / _get_median_throttle(dataset, index)
        parameters = space.mean.copy()
        start, end = dataset.marker_indices[-1, [0, -1]]
        distance = simulate_laps(space.decode_model(parameters), disturbances, dataset).distance
        parameters[TOP_SPEED] -= math.log(distance[end] - distance[start] + 1e-3)
        return Estimate(parameters, disturbances, np.empty(0), np.array(config.prior_disturbance_stds))

    previous_by_lap = previous_fit.disturbances.reshape(3, previous_fit.dataset.lap_count, -1)
    columns = (np.arange(dataset.intervals_per_lap) + 0.5) / dataset.intervals_per_lap
    previous_by_lap = previous_by_lap[:, :, (columns * previous_by_lap.shape[2]).astype(np.int64)]
    for index, lap_index in enumerate(lap_indices):
        if lap_index in previous_fit.lap_indices:
            by_lap[:, index] = previous_by_lap[:, previous_fit.lap_indices.index(lap_index)]
        elif has_stop[index]:
            by_lap[VOLTAGE, index] = _estimate_voltage_scale(previous_fit, disturbances, dataset, index)
        else:
            by_lap[VOLTAGE, index] = by_lap[VOLTAGE, index - 1, -1] if index else previous_fit.voltage_scale
    return Estimate(
        space.encode_model(previous_fit.model), disturbances, np.empty(0), previous_fit.disturbance_stds
    )


def _estimate_voltage_scale(
    previous_fit: ModelFit, disturbances: FloatArray, dataset: LapDataset, lap_index: int
) -> float:
    """Return the scale at which the previous model covers the second half of a lap's segments."""
    marker = len(previous_fit.markers) // 2
    start, end = dataset.marker_indices[lap_index, [marker, -1]]
    candidates = np.geomspace(0.5, 2.0, 30)
    distances = []
    for candidate in candidates:
        trial = disturbances.copy()
        trial[VOLTAGE, lap_index * dataset.intervals_per_lap :] = candidate
        distance = simulate_laps(previous_fit.model, trial, dataset).distance
        distances.append(distance[end] - distance[start])
    return float(np.interp(1 - previous_fit.markers[marker], distances, candidates))


def _interpolate_markers(dataset: LapDataset, distance: FloatArray, has_markers: bool) -> FloatArray:
    """Return a rough unwrapped position, by stretching `distance` between the real or virtual markers."""
    distance = distance + 1e-6 * dataset.t
    marker_distances = distance[dataset.marker_indices]
    markers = np.linspace(0, 1, marker_distances.shape[1])
    if has_markers:
        markers = (marker_distances[-1] - marker_distances[-1, 0]) / np.ptp(marker_distances[-1])
    return np.asarray(
        np.interp(distance, marker_distances.ravel(), (dataset.lap_numbers[:, None] + markers).ravel())
    )


def _extrapolate_lap_starts(
    dataset: LapDataset, distance: FloatArray, position: FloatArray, config: IdentificationConfig
) -> None:
    """Replace `position` by dead reckoning before the first reliable virtual marker of each flying lap.

    A new profile may move the origin, and with it the markers, after the lap has begun.
    """
    marker = math.ceil(config.max_origin_shift * (dataset.marker_indices.shape[1] - 1)) + 1
    for start, end in dataset.marker_indices[dataset.is_continuation][:, [0, marker]]:
        position[start:end] = position[end] + distance[start:end] - distance[end]


def _solve_problem(
    create_problem: _ProblemFactory,
    dataset: LapDataset,
    gyro: GyroCalibration,
    estimate: Estimate,
    previous_fit: ModelFit | None,
    config: IdentificationConfig,
) -> tuple[LeastSquaresProblem, Solution]:
    """Alternate the association of the speed samples and solving, with restarts against local minima."""
    iteration_count = config.max_iteration_count
    empty = np.empty(0)
    problem = create_problem(SpeedSamples(empty, empty, empty, empty, np.empty(0, np.int64)))

    def associate_samples(estimate: Estimate) -> LeastSquaresProblem:
        position = problem.reconstruct_position(estimate, problem.simulate_laps(estimate))
        return create_problem(
            create_speed_samples(dataset, gyro, position, problem.is_located, config.speed_samples)
        )

    if previous_fit is None:
        estimate = problem.solve(estimate, iteration_count, is_convex=True).estimate
    problem = associate_samples(estimate)
    convex_iteration_count = config.warm_iteration_count if previous_fit else iteration_count
    estimate = problem.solve(estimate, convex_iteration_count, is_convex=True).estimate
    problem = associate_samples(estimate)
    solution = problem.solve(estimate, iteration_count)

    if previous_fit:
        return problem, _select_traction_limit(problem, solution, dataset, previous_fit, config)
    # Two slow laps have a local minimum in which `response_rate` is far too high.
    restarted = _solve_from(problem, solution, RESPONSE_RATE, config.slow_response_rate, iteration_count)
    return problem, min(solution, restarted, key=lambda candidate: candidate.cost)


def _solve_from(
    problem: LeastSquaresProblem, solution: Solution, index: int, value: float, iteration_count: int
) -> Solution:
    """Solve again from `solution`, with the logarithmic parameter `index` set to `value`."""
    parameters = solution.estimate.parameters.copy()
    parameters[index] = math.log(value)
    return problem.solve(solution.estimate._replace(parameters=parameters), iteration_count)


def _select_traction_limit(
    problem: LeastSquaresProblem,
    solution: Solution,
    dataset: LapDataset,
    previous_fit: ModelFit,
    config: IdentificationConfig,
) -> Solution:
    """Choose between the posterior's two modes: `max_acceleration` has been reached, or it has not.

    The covariance describes one mode only, and a false limit underestimates the speed at a higher throttle.
    A new limit therefore needs `min_traction_evidence`.
    """
    accelerations = np.diff(problem.simulate_laps(solution.estimate).speed) / np.diff(dataset.t)
    last_lap_start = dataset.lap_starts[-2]
    top_speed, limit = np.exp(solution.estimate.parameters[[TOP_SPEED, MAX_ACCELERATION]])
    peak = accelerations[last_lap_start:].max() / top_speed
    reached_limit = config.reached_traction_ratio * peak
    iteration_count = config.max_iteration_count
    if limit < reached_limit:
        if previous_fit.model.max_acceleration < reached_limit:
            return solution
        limited = solution
        prior_limit = config.priors.max_acceleration.mean
        unlimited = _solve_from(problem, solution, MAX_ACCELERATION, prior_limit, iteration_count)
    elif accelerations.max() > config.traction_growth * accelerations[: last_lap_start - 1].max():
        # `max_acceleration` has no gradient while the acceleration stays below it.
        initial_limit = config.traction_restart_ratio * peak
        limited = _solve_from(problem, solution, MAX_ACCELERATION, initial_limit, iteration_count)
        unlimited = solution
    else:
        return solution
    return limited if limited.cost < unlimited.cost - config.min_traction_evidence else unlimited


def _find_max_coast_speed(rollout: Rollout) -> float:
    """Return the speed up to which the laps have measured coasting."""
    is_coasting = ndimage.minimum_filter1d(rollout.throttle == 0, 3) & (rollout.speed > 0)
    return float(np.quantile(rollout.speed[is_coasting] if is_coasting.any() else rollout.speed, 0.97))


def _estimate_markers(dataset: LapDataset, position: FloatArray) -> FloatArray:
    """Return the weighted mean position of each marker, and then that of the first plus 1."""
    times, stds = compute_marker_times(dataset)
    positions = np.interp(times[:, 1:], dataset.t, position) - dataset.lap_numbers[:, None]
    markers = np.average(positions, axis=0, weights=stds[:, 1:] ** -2.0)
    lengths = np.maximum(np.diff(markers, prepend=markers[-1] - 1), 1e-6)
    return np.asarray(markers[-1] - 1 + np.append(0, np.cumsum(lengths)) / lengths.sum())


def _estimate_origin(
    dataset: LapDataset,
    gyro: GyroCalibration,
    position: FloatArray,
    lap_indices: list[int],
    previous_fit: ModelFit | None,
    config: IdentificationConfig,
) -> float:
    """Return the position of the start without markers: where the model puts it, and then fixed."""
    end_index = dataset.marker_indices[0, -1]
    first_lap_end = position[end_index] - dataset.lap_numbers[0] - 1
    if previous_fit and len(lap_indices) > config.first_lap_count:
        return float(position[end_index] - previous_fit.position[end_index])
    if not dataset.is_standing_start[0]:
        return float(first_lap_end)
    start = position[0] - dataset.lap_numbers[0]
    if dataset.has_yaw_rate:  # the start is not before the end of the curve that precedes the first one
        heading = integrate_yaw_rate(dataset.t, dataset.yaw_rate)
        first_turn = position[np.argmax(np.abs(heading) > config.first_turn_angle)]
        min_rates = np.repeat(gyro.min_turn_signals, np.diff(dataset.lap_starts))
        is_turning = ndimage.median_filter(np.abs(dataset.yaw_rate), 5) > min_rates
        exits = position[:-1][is_turning[:-1] & ~is_turning[1:] & (position[:-1] > first_turn + 0.5)]
        start = max(
            start, first_turn - dataset.lap_numbers[0] - ((first_turn - exits) % 1.0).min(initial=1.0)
        )
    shift = start - first_lap_end
    return float(first_lap_end + np.clip(shift, -config.max_origin_shift, config.max_origin_shift))


def _estimate_disturbance_stds(
    problem: LeastSquaresProblem,
    estimate: Estimate,
    covariance: FloatArray,
    intervals_per_lap: int,
    config: IdentificationConfig,
) -> FloatArray:
    """Maximize the evidence of the recent laps by MacKay's update. Model errors count as disturbances."""
    interval_count = estimate.disturbances.shape[1]
    prior_matrix = problem.create_prior_matrix(estimate.disturbance_stds)
    recent_count = (config.full_weight_lap_count + 1) * intervals_per_lap
    stds = []
    for row, std, prior_std in zip(
        (LOAD, LOAD + 1), estimate.disturbance_stds, config.prior_disturbance_stds, strict=True
    ):
        block = slice(row * interval_count, (row + 1) * interval_count)
        whitening = prior_matrix[block, block][-recent_count:]
        block_covariance = covariance[PARAMETER_COUNT:, PARAMETER_COUNT:][block, block]
        determined_count = len(whitening) - ((whitening @ block_covariance) * whitening).sum()
        square_sum = ((std * whitening @ estimate.disturbances[row]) ** 2).sum()
        weight = config.prior_disturbance_weight
        stds.append(math.sqrt((square_sum + weight * prior_std**2) / (max(determined_count, 0.0) + weight)))
    return np.array(stds)
