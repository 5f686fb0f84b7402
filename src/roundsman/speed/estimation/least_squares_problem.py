"""The robust least-squares problem that system identification solves.

There are two kinds of measurement: each landmark is at the same position on every lap, and at each position
the turn signal is a power of the speed. The unknowns are the vehicle's parameters, the landmarks'
positions, the signal's gains, and three disturbances over time: the voltage, the load and the coasting error.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.landmarks import Passages
from roundsman.speed.estimation.lap_dataset import (
    LOAD,
    VOLTAGE,
    LapDataset,
    Rollout,
    compute_disturbance_jacobian,
    simulate_laps,
)
from roundsman.speed.estimation.parameter_priors import PARAMETER_COUNT, ROLL_EXPONENT, ParameterSpace
from roundsman.speed.estimation.speed_samples import SpeedSamples


class LeastSquaresConfig(NamedTuple):
    voltage_drift_std: float = 0.0004  # relative, after one second; a step is an outlier of this prior
    convex_drift_scale: float = 6.0
    convex_fall_weight: float = 4.0
    voltage_jump_std: float = 0.2  # relative, across a stop, at which the battery may be replaced
    disturbance_time_constant: float = 3.0  # s, of the load and of the coasting error
    relative_distance_std: float = 0.003  # between two landmarks
    entry_distance_std: float = 0.3  # relative, while the speed at the start of a run is unknown
    entry_duration: float = 1.0  # s
    entry_padding: float = 0.3  # s before the first landmark of a run, from which the position is known
    degrees_of_freedom: float = 5.0  # of Student's t, the distribution of each measurement and voltage change
    min_cost_decrease: float = 0.3  # in one iteration
    position_smoothing: float = 0.05  # laps, over which the landmarks correct the trajectory


class Estimate(NamedTuple):
    parameters: FloatArray  # encoded by `ParameterSpace`
    disturbances: FloatArray  # (3, interval_count)
    positions: FloatArray  # (landmark_count,), laps
    disturbance_stds: FloatArray  # (2,): of the load and the coasting error


class Solution(NamedTuple):
    estimate: Estimate
    cost: float
    information: FloatArray  # the inverse covariance of the variables, which begin like `Estimate`


class LeastSquaresProblem:
    """The variables are the parameters, the disturbances (log voltage first), the positions and the gains."""

    def __init__(
        self,
        dataset: LapDataset,
        space: ParameterSpace,
        passages: Passages,
        samples: SpeedSamples,
        lap_weights: FloatArray,
        omitted_durations: FloatArray,
        config: LeastSquaresConfig = LeastSquaresConfig(),
    ) -> None:
        """`omitted_durations` has the seconds driven before each lap since the last, or inf after a stop."""
        self._dataset = dataset
        self._space = space
        self._passages = passages
        self._samples = samples
        self._config = config
        t = dataset.t
        self._reading_indices = np.arange(len(t), dtype=float)

        passage_laps = dataset.find_lap_indices(passages.t + 1e-9)
        self._passage_runs = np.cumsum(~dataset.is_continuation)[passage_laps] - 1
        self._spans = np.flatnonzero(np.diff(self._passage_runs) == 0)  # from one passage to the next
        self._span_count = len(self._spans)
        self._span_weights = lap_weights[passage_laps[self._spans]]
        self._start_times = np.append(passages.t[self._spans], samples.start_times)
        self._end_times = np.append(passages.t[self._spans + 1], samples.end_times)
        run_start_times = t[[run.start for run in dataset.run_slices]]
        run_indices = np.searchsorted(run_start_times, self._start_times + 1e-6) - 1
        self._is_entry = self._start_times - run_start_times[run_indices] < config.entry_duration
        self.is_located = np.ones(len(t), np.bool_)
        for run in dataset.run_slices:
            later_times = passages.t[passages.t > t[run.start] + 0.1]
            self.is_located[run] = t[run] >= (
                later_times[0] - config.entry_padding if len(later_times) else np.inf
            )
        sample_stds = samples.log_stds + config.entry_distance_std * self._is_entry[self._span_count :]
        self._sample_weights = lap_weights[dataset.find_lap_indices(samples.start_times)] / sample_stds
        self._group_count = int(samples.groups.max(initial=-1)) + 1

        interval_times = t[np.minimum(dataset.interval_starts, len(t) - 1)]
        self._interval_durations = np.maximum(np.diff(interval_times), 1e-3)
        self._interval_weights = np.repeat(lap_weights, dataset.intervals_per_lap)
        self._interval_gaps = np.append(np.inf, np.diff(interval_times[1:] + interval_times[:-1]) / 2)
        self._interval_gaps[:: dataset.intervals_per_lap] += omitted_durations

    def simulate_laps(self, estimate: Estimate) -> Rollout:
        return simulate_laps(
            self._space.decode_model(estimate.parameters), estimate.disturbances, self._dataset
        )

    def solve(self, estimate: Estimate, iteration_count: int, is_convex: bool = False) -> Solution:
        """Run the Gauss-Newton method with iteratively reweighted residuals and a line search.

        With `is_convex`, the loss is pseudo-Huber and the voltage may change faster, so that a step can
        emerge. Otherwise it is that of Student's t, which rejects outliers but has local minima.
        """
        config = self._config
        drift_scale = config.convex_drift_scale if is_convex else 1.0
        prior_matrix = self.create_prior_matrix(estimate.disturbance_stds, drift_scale)
        rollout = self.simulate_laps(estimate)
        whitening = self._create_span_whitening(rollout)
        errors = self._compute_errors(estimate, rollout)
        group_weights = np.bincount(self._samples.groups, self._sample_weights**2)
        gains = (
            np.bincount(self._samples.groups, self._sample_weights**2 * errors[self._span_count :])
            / group_weights
        )
        robust_count = len(errors) + len(self._interval_gaps)

        def whiten_rows(rows: FloatArray) -> FloatArray:
            span_rows = linalg.solve_banded((1, 0), whitening, rows[: self._span_count], check_finite=False)
            return np.concatenate([span_rows, (rows[self._span_count :].T * self._sample_weights).T])

        def compute_fall_weights(prior_residuals: FloatArray) -> FloatArray:
            """On two laps, a rise of the voltage in one looks like a fall in the other. Prefer the rise."""
            is_fall = (prior_residuals < 0) & (np.arange(len(prior_residuals)) < len(self._interval_gaps))
            return np.where(is_fall & is_convex, config.convex_fall_weight, 1.0)

        def compute_residuals(estimate: Estimate, errors: FloatArray, gains: FloatArray) -> FloatArray:
            errors = errors - np.append(np.zeros(self._span_count), gains[self._samples.groups])
            disturbances = np.append(np.log(estimate.disturbances[VOLTAGE]), estimate.disturbances[LOAD:])
            parameter_residuals = (estimate.parameters - self._space.mean) / self._space.std
            prior_residuals = prior_matrix @ disturbances
            prior_residuals *= compute_fall_weights(prior_residuals)
            return np.concatenate([whiten_rows(errors), prior_residuals, parameter_residuals])

        def compute_cost(residuals: FloatArray) -> float:
            squares = 1 + residuals[:robust_count] ** 2 / config.degrees_of_freedom
            robust_costs = 2 * np.sqrt(squares) if is_convex else np.log(squares)
            return (
                float(config.degrees_of_freedom * robust_costs.sum() + (residuals[robust_count:] ** 2).sum())
                / 2
            )

        residuals = compute_residuals(estimate, errors, gains)
        cost = compute_cost(residuals)
        for _ in range(iteration_count):
            measurement_rows = whiten_rows(self._compute_jacobian(estimate, rollout, errors))
            jacobian = np.zeros((len(residuals), measurement_rows.shape[1]))
            jacobian[: len(errors)] = measurement_rows
            prior_rows = slice(len(errors), -PARAMETER_COUNT)
            fall_weights = compute_fall_weights(residuals[prior_rows])[:, None]
            jacobian[prior_rows, PARAMETER_COUNT:][:, : len(prior_matrix)] = prior_matrix * fall_weights
            jacobian[-PARAMETER_COUNT:, :PARAMETER_COUNT] = np.diag(1 / self._space.std)
            weights = np.ones(len(residuals))
            squares = 1 + residuals[:robust_count] ** 2 / config.degrees_of_freedom
            weights[:robust_count] = squares ** (-0.25 if is_convex else -0.5)
            jacobian *= weights[:, None]
            information = jacobian.T @ jacobian
            information[np.diag_indices_from(information)] += 1e-2  # fixes the origin of the positions
            step = self._solve_step(estimate, information, jacobian.T @ (weights * residuals))

            previous_cost = cost
            for scale in (1.0, 0.4, 0.1, 0.02):
                trial = self._apply_step(estimate, scale * step)
                trial_gains = gains + scale * step[len(step) - self._group_count :]
                trial_rollout = self.simulate_laps(trial)
                trial_errors = self._compute_errors(trial, trial_rollout)
                trial_residuals = compute_residuals(trial, trial_errors, trial_gains)
                if (trial_cost := compute_cost(trial_residuals)) < cost:
                    estimate, gains, rollout = trial, trial_gains, trial_rollout
                    errors, residuals, cost = trial_errors, trial_residuals, trial_cost
                    break
            if previous_cost - cost < config.min_cost_decrease:
                break
        return Solution(estimate, cost, information)

    def create_prior_matrix(self, disturbance_stds: FloatArray, drift_scale: float = 1.0) -> FloatArray:
        """Return the matrix that whitens the disturbances: a random walk and two Gauss-Markov processes."""
        config = self._config
        gaps = self._interval_gaps
        drift_stds = np.minimum(
            drift_scale * config.voltage_drift_std * np.sqrt(gaps), config.voltage_jump_std
        )
        drift_stds[0] = 1e-4  # the first voltage is the unit
        blocks = [(np.eye(len(gaps)) - np.eye(len(gaps), k=-1)) / drift_stds[:, None]]
        correlations = np.exp(-gaps / config.disturbance_time_constant)
        averaging = np.sqrt(1 + self._interval_durations / (2 * config.disturbance_time_constant))
        scales = self._interval_weights * averaging / np.sqrt(1 - correlations**2)
        process = (np.eye(len(gaps)) - np.diag(correlations[1:], k=-1)) * scales[:, None]
        return np.asarray(linalg.block_diag(*blocks, *(process / std for std in disturbance_stds)))

    def reconstruct_position(self, estimate: Estimate, rollout: Rollout) -> FloatArray:
        """Return the unwrapped position by reading: the rollout, corrected by the nearby landmarks."""
        passages = self._passages
        t = self._dataset.t
        targets = estimate.positions[passages.landmarks] + passages.lap_numbers
        offsets = targets - np.interp(passages.t, t, rollout.distance)
        position = rollout.distance.copy()
        for run_index, run in enumerate(self._dataset.run_slices):
            (indices,) = np.nonzero(self._passage_runs == run_index)
            if len(indices) == 0:
                lap_index = np.searchsorted(self._dataset.lap_starts, run.start)
                position[run] += self._dataset.lap_numbers[lap_index] - position[run.start]
                continue
            separations = (targets[indices, None] - targets[indices]) / self._config.position_smoothing
            weights = np.exp(-0.5 * separations**2) / passages.time_std[indices] ** 2
            is_entry = np.isin(indices, self._spans[self._is_entry[: self._span_count]])
            weights[is_entry[:, None] != is_entry] = 0.0
            corrections = weights @ offsets[indices] / weights.sum(axis=1)
            position[run] += np.interp(position[run], targets[indices] - offsets[indices], corrections)
        return np.asarray(np.maximum.accumulate(position))

    def _compute_distances(self, rollout: Rollout) -> FloatArray:
        t = self._dataset.t
        distances = np.interp(self._end_times, t, rollout.distance)
        return np.asarray(distances - np.interp(self._start_times, t, rollout.distance))

    def _get_exponent(self, estimate: Estimate) -> float:
        return 1.0 if self._dataset.has_yaw_rate else float(np.exp(estimate.parameters[ROLL_EXPONENT]))

    def _compute_errors(self, estimate: Estimate, rollout: Rollout) -> FloatArray:
        """Return the excess distance of each span, and then the negative log gain of each sample."""
        errors = self._compute_distances(rollout)
        targets = estimate.positions[self._passages.landmarks] + self._passages.lap_numbers
        errors[: self._span_count] -= np.diff(targets)[self._spans]
        samples = self._samples
        speeds = errors[self._span_count :] / (samples.end_times - samples.start_times) + 1e-4
        # Centered, so that the exponent does not move the gains.
        log_speeds = np.log(speeds / 0.1)
        errors[self._span_count :] = self._get_exponent(estimate) * log_speeds - samples.log_signals
        return errors

    def _compute_jacobian(self, estimate: Estimate, rollout: Rollout, errors: FloatArray) -> FloatArray:
        parameter_columns = np.zeros((PARAMETER_COUNT, len(errors)))
        for index in range(PARAMETER_COUNT):
            if index == ROLL_EXPONENT and self._dataset.has_yaw_rate:
                continue
            parameters = estimate.parameters.copy()
            parameters[index] += self._space.difference_steps[index]
            trial = estimate._replace(parameters=parameters)
            differences = self._compute_errors(trial, self.simulate_laps(trial)) - errors
            parameter_columns[index] = differences / self._space.difference_steps[index]

        starts, ends = np.interp([self._start_times, self._end_times], self._dataset.t, self._reading_indices)
        model = self._space.decode_model(estimate.parameters)
        disturbance_columns = compute_disturbance_jacobian(model, self._dataset, rollout, starts, ends)
        disturbance_columns = disturbance_columns.reshape(estimate.disturbances.size, len(errors))
        sample_distances = self._compute_distances(rollout)[self._span_count :] + 1e-5
        disturbance_columns[:, self._span_count :] *= self._get_exponent(estimate) / sample_distances

        rows = np.arange(len(errors))
        position_columns = np.zeros((len(estimate.positions), len(errors)))
        position_columns[self._passages.landmarks[self._spans], rows[: self._span_count]] += 1
        position_columns[self._passages.landmarks[self._spans + 1], rows[: self._span_count]] -= 1
        gain_columns = np.zeros((self._group_count, len(errors)))
        gain_columns[self._samples.groups, rows[self._span_count :]] = -1
        return np.concatenate([parameter_columns, disturbance_columns, position_columns, gain_columns]).T

    def _create_span_whitening(self, rollout: Rollout) -> FloatArray:
        """Return the banded Cholesky factor of the spans' covariance. Adjacent spans share a timing error."""
        config = self._config
        spans = self._spans
        speeds = np.interp(self._passages.t, self._dataset.t, rollout.speed)
        variances = (self._passages.time_std * np.maximum(speeds, 0.3 * speeds.mean() + 1e-4)) ** 2
        relative_stds = np.where(
            self._is_entry[: len(spans)], config.entry_distance_std, config.relative_distance_std
        )
        distances = self._compute_distances(rollout)[: len(spans)]
        bands = np.zeros((2, len(spans)))
        bands[0] = variances[spans] + variances[spans + 1] + (relative_stds * distances) ** 2
        bands[0] /= self._span_weights**2
        bands[1, :-1] = -variances[spans[1:]] * (np.diff(spans) == 1)
        bands[1, :-1] /= self._span_weights[:-1] * self._span_weights[1:]
        return np.asarray(linalg.cholesky_banded(bands, lower=True))

    def _solve_step(self, estimate: Estimate, information: FloatArray, gradient: FloatArray) -> FloatArray:
        """Return the Gauss-Newton step, with the parameters held that would leave their bounds."""
        space = self._space
        factor = linalg.cho_factor(information, check_finite=False)
        step = -linalg.cho_solve(factor, gradient, check_finite=False)
        covariance = linalg.cho_solve(factor, np.eye(len(step), PARAMETER_COUNT), check_finite=False)
        lower = np.maximum(space.lower_bounds - estimate.parameters, -space.max_steps)
        upper = np.minimum(space.upper_bounds - estimate.parameters, space.max_steps)
        for _ in range(PARAMETER_COUNT):
            excess = step[:PARAMETER_COUNT] - np.clip(step[:PARAMETER_COUNT], lower, upper)
            index = int(np.argmax(np.abs(excess) / space.max_steps))
            if abs(excess[index]) < 1e-9:
                break
            gain = covariance[:, index] / covariance[index, index]
            step -= gain * excess[index]
            covariance -= np.outer(gain, covariance[index])
        return np.asarray(step)

    def _apply_step(self, estimate: Estimate, step: FloatArray) -> Estimate:
        space = self._space
        parameter_step, disturbance_step, position_step, _ = np.split(
            step, np.cumsum([PARAMETER_COUNT, estimate.disturbances.size, len(estimate.positions)])
        )
        changes = disturbance_step.reshape(estimate.disturbances.shape)
        disturbances = np.clip(estimate.disturbances + changes, -0.7, 1.0)
        disturbances[VOLTAGE] = estimate.disturbances[VOLTAGE] * np.exp(np.clip(changes[VOLTAGE], -0.3, 0.3))
        return estimate._replace(
            parameters=np.clip(estimate.parameters + parameter_step, space.lower_bounds, space.upper_bounds),
            disturbances=disturbances,
            positions=estimate.positions + position_step,
        )
