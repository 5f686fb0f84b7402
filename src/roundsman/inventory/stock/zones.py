"""Named areas of a store, loaded from a TOML file."""

import re
import tomllib
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import Field

from roundsman.core.typing import FloatArray, IntArray
from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import MAX_COORDINATE
from roundsman.storage.config_loader import (
    FORMAT_VERSION,
    ConfigModel,
    check_format_version,
    read_text_file,
    validate_model,
)

NO_ZONE = -1
MAX_ZONE_COUNT = 5000
# Matches a normalized name. The page's zone editor applies it too, so it is also valid in JavaScript.
STOCKROOM_PATTERN = (
    r"stock ?room|store ?room|back ?(room|store|stock|of house)"
    r"|(^| )(boh|lager|lagerraum|r[eé]serve|almac[eé]n)( |$)"
    r"|^(storage|warehouse|stock)( ?[0-9]+)?$"
)

type _Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
type _Corners = Annotated[list[tuple[_Coordinate, _Coordinate]], Field(min_length=3)]


class _ZonesFile(ConfigModel):
    stockrooms: list[str] | None = None
    boundary: _Corners | None = None
    zones: dict[str, _Corners] = Field(max_length=MAX_ZONE_COUNT)


class Zones:
    """Polygons in meters, in the order of their file. `boundary` is the store's outline, if it is given."""

    def __init__(
        self,
        polygons_by_name: dict[str, shapely.Polygon],
        stockroom_names: list[str] | None = None,
        boundary: shapely.Polygon | None = None,
    ) -> None:
        self.names = list(polygons_by_name)
        self.polygons = np.array(list(polygons_by_name.values()), object)
        self.boundary = boundary
        self._indices_by_name = {normalize_zone_name(name): index for index, name in enumerate(self.names)}
        if stockroom_names is None:
            stockroom_names = [name for name in self._indices_by_name if re.search(STOCKROOM_PATTERN, name)]
        self.stockroom_indices = sorted(set(map(self.find_index, stockroom_names)))

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The union of the zones, without holes."""
        parts = shapely.get_parts(shapely.union_all(self.polygons))
        return shapely.union_all(shapely.polygons(shapely.get_exterior_ring(parts)))

    def find_index(self, name: str) -> int:
        """Return the index of the zone `name`, in any case and spacing, or `NO_ZONE`."""
        return self._indices_by_name.get(normalize_zone_name(name), NO_ZONE)

    def get_spelling(self, name: str) -> str:
        """Return `name` as the zones file has it, or unchanged if it is no zone."""
        index = self.find_index(name)
        return name if index == NO_ZONE else self.names[index]

    def get_names(self, indices: IntArray) -> list[str]:
        """Return the name of each zone, or an empty string for `NO_ZONE`."""
        names: list[str] = np.array([*self.names, ""], object)[indices].tolist()
        return names

    def locate_points(self, points: FloatArray, max_distance: float = 0.0) -> IntArray:
        """Return the smallest zone that contains each of `points` (n, 2), which may be NaN.

        A point in no zone gets the nearest within `max_distance` meters, or `NO_ZONE`.
        """
        zone_indices = np.full(len(points), NO_ZONE)
        rows = np.flatnonzero(np.isfinite(points[:, 0]))
        geometries = np.asarray(shapely.points(points[rows]))
        order = np.argsort(shapely.area(self.polygons), kind="stable")
        ranks, point_indices = shapely.STRtree(geometries).query(self.polygons[order], "intersects")
        best_ranks = np.full(len(rows), len(order))
        np.minimum.at(best_ranks, point_indices, ranks)
        zone_indices[rows] = np.append(order, NO_ZONE)[best_ranks]
        if max_distance:
            unassigned = np.flatnonzero(best_ranks == len(order))
            point_indices, nearest = shapely.STRtree(self.polygons).query_nearest(
                geometries[unassigned], max_distance, all_matches=False
            )
            zone_indices[rows[unassigned[point_indices]]] = nearest
        return zone_indices


def normalize_zone_name(name: str) -> str:
    return " ".join(re.sub("[_-]", " ", unicodedata.normalize("NFKC", name).casefold()).split())


def load_zones(path: Path) -> Zones:
    """Load a zones file. Raises `InputError` if it is invalid."""
    file = validate_model(_ZonesFile, _read_values(path), str(path))
    polygons_by_name = {}
    names_by_key: dict[str, str] = {}
    for text, corners in file.zones.items():
        name, key = unicodedata.normalize("NFC", text.strip()), normalize_zone_name(text)
        if not key:
            raise InputError(f"{path}: the zone {text!r} has no name. Give it one.")
        if key in names_by_key:
            raise InputError(f"{path}: {names_by_key[key]!r} and {name!r} are the same name. Rename one.")
        names_by_key[key] = name
        polygons_by_name[name] = _create_polygon(corners, f"{path}: the zone {name!r}")
    for name in file.stockrooms or ():
        if normalize_zone_name(name) not in names_by_key:
            raise InputError(f"{path}: stockrooms has {name!r}, which is not under [zones]. Correct it.")
    boundary = _create_polygon(file.boundary, f"{path}: boundary") if file.boundary else None
    return Zones(polygons_by_name, file.stockrooms, boundary)


def _read_values(path: Path) -> dict[str, Any]:
    """Return the file's values with lowercase top-level keys. Zone names keep their case."""
    text = read_text_file(path, "a TOML file of zones")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Under [zones], write each as "
            '"Sales floor" = [[0, 0], [8.5, 0], [8.5, 6], [0, 6]].'
        ) from None
    values = {key.lower(): value for key, value in document.items()}
    if len(values) < len(document):
        raise InputError(f"{path}: a key or a table is given twice, in different case. Keep one.")
    check_format_version(values.pop("format", FORMAT_VERSION), path)
    zones = values.get("zones")
    if isinstance(zones, dict) and (keys := {"boundary", "stockrooms"}.intersection(zones)):
        raise InputError(
            f"{path}: {min(keys)} is under [zones]. Move it above that line, or rename the zone."
        )
    return values


def _create_polygon(corners: list[tuple[float, float]], subject: str) -> shapely.Polygon:
    polygon = shapely.Polygon(corners)
    if not polygon.is_valid:
        raise InputError(f"{subject} crosses itself or has no area. List its corners in order around it.")
    return polygon
