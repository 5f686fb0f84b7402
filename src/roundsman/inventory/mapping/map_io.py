"""ROS map files: a YAML header and an image, with the semantics of Nav2's map server."""

import io
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import yaml
from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from roundsman.core.typing import BoolArray, IntArray
from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.config_loader import read_text_file, validate_model

# Cell values, as in nav_msgs/OccupancyGrid.
FREE = 0
OCCUPIED = 100
UNKNOWN = -1

MAX_PIXEL_COUNT = 64_000_000

# Gray levels that ROS map savers write.
_FREE_GRAY = 254
_OCCUPIED_GRAY = 0
_UNKNOWN_GRAY = 205


class RosMap(NamedTuple):
    """An occupancy grid in ROS conventions."""

    cells: IntArray  # [row, column]: FREE, OCCUPIED or UNKNOWN; row 0 is the bottom of the image
    resolution: float  # meters per cell
    origin: Pose2D  # of the lower-left corner


class _Header(BaseModel):
    """The keys of a map's YAML file."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    image: str = Field(min_length=1)
    resolution: float = Field(ge=0.001, le=2)
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: float = Field(default=0.65, ge=0, le=1)
    free_thresh: float = Field(default=0.196, ge=0, le=1)
    mode: Annotated[
        Literal["trinary", "scale", "raw"],
        BeforeValidator(lambda mode: mode.lower() if isinstance(mode, str) else mode),
    ] = "trinary"


def read_map(path: Path) -> RosMap:
    """Read the YAML file at `path` and the image that it names. Raise `InputError` if either is invalid."""
    header = _read_header(path)
    gray_levels, is_opaque = _read_image(path, path.parent / header.image)
    cells = np.where(is_opaque, _create_lookup_table(header)[gray_levels], np.int8(UNKNOWN))
    return RosMap(cells[::-1], header.resolution, header.origin)


def write_map(path: Path, ros_map: RosMap) -> None:
    """Write the YAML file at `path`, and a PGM image with the same stem."""
    image_path = path.with_suffix(".pgm")
    cells = ros_map.cells[::-1]
    gray_levels = np.select([cells == FREE, cells == OCCUPIED], [_FREE_GRAY, _OCCUPIED_GRAY], _UNKNOWN_GRAY)
    buffer = io.BytesIO()
    Image.fromarray(gray_levels.astype(np.uint8)).save(buffer, "PPM")
    write_file_atomically(image_path, buffer.getvalue())
    header = _Header(image=image_path.name, resolution=ros_map.resolution, origin=ros_map.origin)
    values = header.model_dump(mode="json") | {"negate": 0}  # ROS 1 accepts only an integer
    write_file_atomically(path, yaml.safe_dump(values, default_flow_style=None, sort_keys=False).encode())


def _create_lookup_table(header: _Header) -> IntArray:
    """Return the cell value for each of the 256 gray levels."""
    gray_levels = np.arange(256)
    if header.mode == "raw":
        probabilities = gray_levels / 100
        is_known = gray_levels <= 100
    else:
        probabilities = gray_levels / 255 if header.negate else 1 - gray_levels / 255
        # With the common free_thresh of 0.25, the savers' gray level for unknown would count as free.
        is_known = (gray_levels != _UNKNOWN_GRAY) | header.negate
    table = np.full(256, UNKNOWN, np.int8)
    table[is_known & (probabilities <= header.free_thresh)] = FREE
    table[is_known & (probabilities >= header.occupied_thresh)] = OCCUPIED
    return table


def _read_header(path: Path) -> _Header:
    text = read_text_file(path, "a ROS map's YAML file")
    try:
        values = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: not a ROS map. It needs the keys image, resolution and origin.")
    header = validate_model(_Header, {str(key).lower(): value for key, value in values.items()}, str(path))
    if header.free_thresh >= header.occupied_thresh:
        raise InputError(
            f"{path}: free_thresh = {header.free_thresh} must be below occupied_thresh = "
            f"{header.occupied_thresh}. The defaults are 0.196 and 0.65."
        )
    return header


def _read_image(header_path: Path, image_path: Path) -> tuple[IntArray, BoolArray]:
    """Return each pixel's gray level from 0 to 255, and an opacity mask that broadcasts to the image."""
    try:
        with Image.open(image_path) as image:
            if image.width * image.height > MAX_PIXEL_COUNT:
                raise ValueError(
                    f"{image.width} x {image.height} pixels exceeds the limit of {MAX_PIXEL_COUNT:,}"
                )
            if image.mode.startswith("I"):  # 16 bits, which Pillow's conversion would clip
                return np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8), np.array(True)
            pixels = np.asarray(image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"{header_path}: cannot read the image {image_path}: {reason}. "
            "Set `image` to a PGM or PNG file, relative to the YAML file."
        ) from None
    rounded_mean = (pixels[..., :3].sum(axis=-1, dtype=np.uint16) + 1) // 3
    return rounded_mean.astype(np.uint8), pixels[..., 3] == 255
