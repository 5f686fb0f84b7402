"""The HTML report of a run: its figures, the regions to check, and a replay on its map."""

import math
import string
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.mapping.map_io import OCCUPIED, RosMap
from roundsman.inventory.planning.tag_belief import UnreadRegion
from roundsman.inventory.planning.unreached_regions import RegionKind
from roundsman.inventory.recording.summary import RunResult, RunSummary, SimulationSummary
from roundsman.inventory.status import explain_stop
from roundsman.reporting.html import encode_png_data_url, render_page
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.run_directory import SETTINGS_FILE

FRAME_BITS = 11  # a cell's two frame numbers and its occupied flag fit in a 24-bit pixel
MAX_FRAME = 2**FRAME_BITS - 1
MIN_UNREAD_COUNT = 0.5  # estimated tags, below which no region is listed
MAX_UNREAD_REGION_COUNT = 5
REGION_DESCRIPTIONS = {
    RegionKind.SURFACE: "Shelf or wall that no antenna got near",
    RegionKind.OPENING: "Opening to an unseen area",
    RegionKind.FREE_SPACE: "Floor of the earlier map that was not seen",
}


class ReplayData(NamedTuple):
    """The two time layers have the shape of the map, and hold 1 + the second, or 0 for never."""

    occupancy_map: RosMap
    observed_times: IntArray
    covered_times: IntArray
    robot_radius: float  # m
    timed_poses: FloatArray  # (n, 4) t, x, y, yaw
    tags: FloatArray  # (m, 3) x, y, and the time of the first read or NaN


def write_run_report[Summary: RunSummary](result: RunResult[Summary], replay: ReplayData, title: str) -> None:
    """Write the self-contained page at `result.report_path`."""
    summary = result.summary
    page = render_page(
        "run_report.html",
        title=title,
        summary=summary,
        is_simulated=isinstance(summary, SimulationSummary),
        distance=result.distance,
        duration=_format_duration(summary.seconds),
        stock=result.stock,
        region_descriptions=REGION_DESCRIPTIONS,
        unread_regions=_label_unread_regions(summary),
        explanation=explain_stop(summary.stop_reason, summary.fault),
        replay=_serialize_replay(replay, summary),
        settings=(result.run_directory / SETTINGS_FILE).read_text(encoding="utf-8"),
    )
    write_file_atomically(result.report_path, page.encode())


def _format_duration(seconds: float) -> str:
    minutes = seconds / 60
    return f"{minutes:.1f} min" if minutes < 60 else f"{minutes // 60:.0f} h {int(minutes % 60):02} min"


def _label_unread_regions(summary: RunSummary) -> dict[str, UnreadRegion]:
    """Return the regions with the most unread tags, by letter."""
    estimate = summary.unread_estimate
    if estimate is None or estimate.count < MIN_UNREAD_COUNT:
        return {}
    return dict(zip(string.ascii_uppercase[:MAX_UNREAD_REGION_COUNT], estimate.regions, strict=False))


def _serialize_regions(summary: RunSummary) -> list[dict[str, Any]]:
    return [
        {"kind": kind, "label": str(label), "x": region.x, "y": region.y}
        for kind, regions in (
            ("unreached", enumerate(summary.unreached, 1)),
            ("unread", _label_unread_regions(summary).items()),
        )
        for label, region in regions
    ]


def _serialize_replay(replay: ReplayData, summary: RunSummary) -> dict[str, Any]:
    """Return the data of run_report.js."""
    frame_duration = max(1, math.ceil((summary.seconds + 1) / MAX_FRAME))
    return {
        "origin": replay.occupancy_map.origin[:2],
        "resolution": replay.occupancy_map.resolution,
        "robotRadius": replay.robot_radius,
        "duration": summary.seconds,
        "frameDuration": frame_duration,
        "frameBits": FRAME_BITS,
        "cells": encode_png_data_url(_pack_cells(replay, frame_duration)),
        "trajectory": replay.timed_poses.round(2).tolist(),
        "tags": np.nan_to_num(replay.tags, nan=-1).round(2).tolist(),
        "regions": _serialize_regions(summary),
    }


def _pack_cells(replay: ReplayData, frame_duration: int) -> Image.Image:
    """From the lowest bit of a pixel: the frame first observed, the frame first covered, and occupied."""
    observed_frames = np.ceil(replay.observed_times / frame_duration).astype(np.uint32)
    covered_frames = np.ceil(replay.covered_times / frame_duration).astype(np.uint32)
    is_occupied = (replay.occupancy_map.cells == OCCUPIED).astype(np.uint32)
    packed = observed_frames | (covered_frames << FRAME_BITS) | (is_occupied << 2 * FRAME_BITS)
    height, width = packed.shape
    top_down_pixels = packed[::-1].astype("<u4").tobytes()
    return Image.frombytes("RGB", (width, height), top_down_pixels, "raw", "RGBX")
