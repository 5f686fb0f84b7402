"""Builds the maps and the reports of a count from a recorded bag."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.errors import InputError
from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.bag_player import BagPlayer, BagStep, resolve_scan_timings
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.localization.localizer import Localizer, LocalizerConfig
from roundsman.inventory.mapping.costmap import CostmapConfig, create_costmap
from roundsman.inventory.mapping.grid import MAP_RESOLUTION, MapLayers
from roundsman.inventory.mapping.mapper import Mapper, MapperConfig
from roundsman.inventory.messages import NO_USABLE_RANGES, Read, Scan
from roundsman.inventory.navigation.problems import diagnose_localization, diagnose_reader, diagnose_stop
from roundsman.inventory.pipelines.config import RobotRunConfig
from roundsman.inventory.pipelines.finalize import StockInputs, finalize_run
from roundsman.inventory.planning.unreached_regions import (
    RegionKind,
    UnreachedRegion,
    UnreachedRegionConfig,
    compute_unreached_fraction,
    find_unreached_regions,
)
from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.summary import ReplaySummary, RunResult
from roundsman.inventory.rfid.read_statistics import (
    ReadStatistics,
    ReadStatisticsConfig,
)
from roundsman.inventory.rfid.reader_monitor import ReaderMonitor, ReaderMonitorConfig
from roundsman.inventory.robot import Robot
from roundsman.inventory.status import StopReason
from roundsman.inventory.stock.read_table import load_reads
from roundsman.inventory.verdict import Problem
from roundsman.storage.run_directory import (
    check_directory_empty,
    create_run_directory,
    ensure_output_directory,
)
from roundsman.storage.tuning import save_tuning


class ReplayConfig(NamedTuple):
    max_dt: float = 1.0  # s of a gap between scans that count as reading time
    localizer: LocalizerConfig = LocalizerConfig()
    mapper: MapperConfig = MapperConfig()
    costmap: CostmapConfig = CostmapConfig()
    unreached_regions: UnreachedRegionConfig = UnreachedRegionConfig()
    read_statistics: ReadStatisticsConfig = ReadStatisticsConfig()
    reader_monitor: ReaderMonitorConfig = ReaderMonitorConfig()


def replay_bag(
    path: Path,
    settings: RobotRunConfig,
    output_directory: Path | None = None,
    stock_inputs: StockInputs = StockInputs(),
    on_progress: Callable[[float], None] = lambda _: None,
    config: ReplayConfig = ReplayConfig(),
) -> RunResult[ReplaySummary]:
    """Replay the bag at `path` into `output_directory`, or into a new directory under runs/.

    `on_progress` receives the fraction of the bag that has been read.
    """
    if output_directory:
        check_directory_empty(output_directory)
    for export in stock_inputs.exports:  # reject an invalid export before the bag is processed
        load_reads(export, is_timed=True, options=stock_inputs.table_options)
    settings = resolve_scan_timings(path, settings)
    player = BagPlayer(path, settings)
    steps = player.iter_steps()
    first_step = _take_first_step(path, player, steps)
    try:
        robot = player.pose_source.resolve_antenna_frames(settings.robot)
    except SensorUnavailableError as error:
        raise InputError(f"{path}: {error}.") from None
    settings = settings.model_copy(update={"robot": robot})
    run_directory = ensure_output_directory(output_directory, "replay")
    create_run_directory(run_directory, settings)
    config = config._replace(
        localizer=config.localizer._replace(is_enabled=settings.run.localize),
        mapper=config.mapper.with_assume_open(settings.lidar.zero_is_clear),
    )
    save_tuning(run_directory, config)

    recorder = RunRecorder(run_directory, has_stamps=True)
    coverage = _CoverageEstimator(robot, config)
    localizer = Localizer(robot.limits, config.localizer)
    t = 0.0
    for reading, recorded_reads, progress in chain([first_step], steps):
        previous_t = t
        t = max(reading.stamp - first_step.reading.stamp, previous_t)
        for read, received_at in recorded_reads:
            recorder.record_reads(t - (reading.received_at - received_at), [read])
        reads = [read for read, _ in recorded_reads]
        pose = localizer.update(t, reading.pose, reading.scan)
        coverage.add_reads(t, min(t - previous_t, config.max_dt), pose, reads)
        if not coverage.add_scans(pose, reading.scan, reading.extra_scans):
            player.skipped_scans[NO_USABLE_RANGES] += 1
        if math.isfinite(sum(pose)):
            recorder.record_step(t, pose, coverage.maps, stamp=reading.stamp)
        on_progress(progress)
    recorder.record_reads(t, [read for read, _ in player.pending_reads])

    for fault, scan_count in player.skipped_scans.items():
        logging.warning("%s: %d scans were skipped, because %s", path, scan_count, fault)
    for (link, *_), message_count in zip(settings.reader.assignments, player.tag_message_counts, strict=True):
        if not stock_inputs.exports and message_count == 0:
            logging.warning("%s has no tags on %s. Set reader.source, or give --reads.", path, link.source)
    regions = coverage.find_unreached_regions()
    summary = ReplaySummary(
        seconds=round(t, 1),
        stop_reason=StopReason.END_OF_BAG,
        unreached=regions,
        position_std=round(localizer.position_std, 3),
        problems=coverage.diagnose_problems(regions) + diagnose_localization(localizer),
        frame=player.pose_source.run_frame,
    )
    return finalize_run(recorder, coverage.maps, summary, path.resolve().name, stock_inputs)


def _take_first_step(path: Path, player: BagPlayer, steps: Iterator[BagStep]) -> BagStep:
    step = next(steps, None)
    if step is None:
        cause = max(player.skipped_scans, key=player.skipped_scans.__getitem__, default="it has no scans")
        raise InputError(f"{path}: no scan has a pose, because {cause}.")
    return step


class _CoverageEstimator:
    """The pilot's mapping and reader monitoring, for a robot that something else drove."""

    def __init__(self, robot: Robot, config: ReplayConfig) -> None:
        self._config = config
        self._robot_radius = robot.half_width
        self._mapper = Mapper(robot, MAP_RESOLUTION, config=config.mapper)
        self._reader_monitor = ReaderMonitor(robot, config.reader_monitor)
        self._read_statistics = ReadStatistics(config.read_statistics)

    @property
    def maps(self) -> MapLayers:
        return self._mapper.maps

    def add_reads(self, t: float, dt: float, pose: Pose2D, reads: list[Read]) -> None:
        """Withdraw the coverage of any path along which the reader turns out to have been silent."""
        self._reader_monitor.update(t, pose, reads, dt, self._read_statistics.is_repeating)
        self._read_statistics.record_reads(reads, *pose[:2])
        for x, y in self._reader_monitor.pop_uncovered_path():
            self._mapper.withdraw_coverage(x, y)

    def add_scans(self, pose: Pose2D, scan: Scan, extra_scans: Sequence[Scan]) -> bool:
        """Return False if `scan` has no usable ranges."""
        if not self._mapper.accept_scan(scan):
            return False
        if self._mapper.update(pose, scan) is not None:
            for extra_scan in extra_scans:
                self._mapper.insert_extra_scan(pose, extra_scan)
        return True

    def find_unreached_regions(self) -> list[UnreachedRegion]:
        costmap = create_costmap(
            self.maps, self._mapper.stencil, self._robot_radius, config=self._config.costmap
        )
        return find_unreached_regions(costmap, np.empty((0, 2)), self._config.unreached_regions)

    def diagnose_problems(self, regions: list[UnreachedRegion]) -> list[Problem]:
        problems = diagnose_stop(StopReason.END_OF_BAG, compute_unreached_fraction(self.maps, regions))
        problems += diagnose_reader(self._reader_monitor)
        has_uncovered_outage = self._reader_monitor.get_outages() and any(
            region.kind is RegionKind.SURFACE for region in regions
        )
        if has_uncovered_outage or self._reader_monitor.has_unresolved_outage():
            problems += diagnose_stop(StopReason.READER_FAULT, 0.0)
        return problems
