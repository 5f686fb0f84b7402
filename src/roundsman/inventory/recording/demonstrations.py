"""Demonstration files. They hold raw readings and commands, so they are independent of the observation."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.messages import Scan
from roundsman.inventory.robot import Robot
from roundsman.storage.config_loader import FORMAT_VERSION, check_format_version, validate_model
from roundsman.storage.npz_io import open_npz, save_npz

DEMONSTRATION_SUFFIX = ".demo.npz"
METADATA_KEY = "about"


class DemonstrationMetadata(BaseModel):
    """Who drove, and in which scenario. The field names are stored keys."""

    format: int = FORMAT_VERSION
    name: str
    view: str
    store: str
    seed: int
    robot: Robot
    lidar: tuple[float, float, float, float, float, float]  # the fields of a `Scan` after `ranges`
    tags_total: int
    collisions: int


@dataclass
class Demonstration:
    """An episode driven by a person, with n scans and m reads. The array names are stored keys."""

    metadata: DemonstrationMetadata
    t: FloatArray  # (n,) s
    poses: FloatArray  # (n, 3)
    ranges: FloatArray  # (n, beam_count) m
    commands: FloatArray  # (n, 2) mean requested velocity until the next scan, in m/s and rad/s
    reads: FloatArray  # (m, 4) index of the next scan, index in `epcs`, RSSI, antenna port
    epcs: NDArray[np.str_]

    def get_scan(self, index: int) -> Scan:
        return Scan(self.ranges[index].astype(np.float64), *self.metadata.lidar)


ARRAY_KEYS = [field.name for field in fields(Demonstration) if field.name != "metadata"]


def save_demonstration(path: Path, demonstration: Demonstration) -> None:
    arrays = {key: getattr(demonstration, key) for key in ARRAY_KEYS}
    save_npz(path, {METADATA_KEY: demonstration.metadata.model_dump_json()} | arrays)


def find_demonstration_files(source: Path) -> list[Path]:
    """Return `source` if it is a file, or else the demonstrations below it. Raise `InputError` if none."""
    paths = [source] if source.is_file() else sorted(source.rglob(f"[!.]*{DEMONSTRATION_SUFFIX}"))
    if not paths:
        raise InputError(
            f"{source}: no demonstrations there. Keep an episode on the Teach page of `roundsman web`."
        )
    return paths


def load_demonstration(path: Path) -> Demonstration:
    with open_npz(path, "a complete demonstration", "Remove it, or record it again.") as arrays:
        values = json.loads(str(arrays[METADATA_KEY]))
        check_format_version(values["format"], path)
        metadata = validate_model(DemonstrationMetadata, values, str(path))
        demonstration = Demonstration(metadata, *(arrays[key] for key in ARRAY_KEYS))
        _validate_arrays(demonstration)
    return demonstration


def _validate_arrays(demonstration: Demonstration) -> None:
    scan_count = len(demonstration.t)
    if scan_count == 0:
        raise ValueError("it has no scans")
    has_valid_shapes = (
        demonstration.poses.shape == (scan_count, 3)
        and demonstration.commands.shape == (scan_count, 2)
        and demonstration.ranges.shape[:-1] == (scan_count,)
        and demonstration.reads.shape[1:] == (4,)
    )
    if not has_valid_shapes:
        raise ValueError(f"its array shapes do not match its {scan_count} scans")
    if not np.isfinite(np.column_stack([demonstration.t, demonstration.poses, demonstration.commands])).all():
        raise ValueError("t, poses or commands has a value that is not finite")
    if not (np.diff(demonstration.t) > 0).all():
        raise ValueError("t is not increasing")
