"""Replay of a recorded drive through the track mapper, the localizer and the flip detector."""

from pathlib import Path

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.reporting.html import REPORT_FILE
from roundsman.speed.adapters.log_reader import DriveLog
from roundsman.speed.estimation.virtual_markers import LogLocalization, localize_log
from roundsman.speed.flip_detector import FlipDetector
from roundsman.speed.reports.replay_report import render_replay_report
from roundsman.speed.reports.summary import ReplaySummary
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.csv_io import write_csv
from roundsman.storage.run_directory import ensure_output_directory, write_summary

POSITIONS_FILE = "positions.csv"


def find_flip_index(log: DriveLog) -> int | None:
    """Return the index of the reading at which the firmware would report a flip. It requires a roll."""
    if log.roll is None:
        return None
    detector = FlipDetector(log.flip_roll)
    # Without a throttle, a standstill may be a deliberate stop.
    throttles = np.zeros(len(log.t)) if log.throttle is None else log.throttle
    samples = zip(log.roll.tolist(), log.yaw_rate.tolist(), throttles.astype(int).tolist(), strict=True)
    return next((index for index, sample in enumerate(samples) if detector.update(*sample)), None)


def replay_log(log: DriveLog, source: Path, output_directory: Path | None) -> tuple[ReplaySummary, Path]:
    """Replay `log` up to its first flip, and write the results. Return them and their directory."""
    flip_index = find_flip_index(log)
    driven = slice(None if flip_index is None else flip_index + 1)
    t = log.t[driven]
    localization = localize_log(
        t, log.yaw_rate[driven], None if log.throttle is None else log.throttle[driven]
    )
    flip_time = None if flip_index is None else round(float(t[-1]), 3)
    if localization is None:
        raise _create_no_lap_error(source, t, log.yaw_rate[driven], flip_time)
    lap_ends = t[localization.lap_end_indices].round(3)
    summary = ReplaySummary(
        lap_count=len(lap_ends),
        lap_times=np.diff(lap_ends, prepend=t[0]).round(3).tolist(),
        lap_ends=lap_ends.tolist(),
        flip_time=flip_time,
    )
    directory = ensure_output_directory(output_directory, "speed-replay")
    _write_positions(directory / POSITIONS_FILE, t, localization)
    write_summary(directory, summary.model_dump())
    page = render_replay_report(source.name, summary, t, log.yaw_rate[driven], localization)
    write_file_atomically(directory / REPORT_FILE, page.encode())
    return summary, directory


def _write_positions(path: Path, t: FloatArray, localization: LogLocalization) -> None:
    rows = np.column_stack([t.round(3), localization.position.round(5)])
    write_csv(path, ("t", "position"), rows.tolist())


def _create_no_lap_error(
    source: Path, t: FloatArray, yaw_rate: FloatArray, flip_time: float | None
) -> InputError:
    before_flip = "" if flip_time is None else f" before the flip at t = {flip_time:g} s"
    return InputError(
        f"{source}: no lap was found in {t[-1] - t[0]:.1f} s{before_flip}, with yaw rates up to "
        f"{np.abs(yaw_rate).max():.3g} degrees/s. The log must start at rest and hold over a lap and a "
        "quarter. If the gyro's unit is another, give --yaw-scale (0.01745 for rad/s)."
    )
