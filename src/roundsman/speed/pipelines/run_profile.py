"""The profile file, which stores what a controller has learned, and driving with it."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.controllers.model_based.speed_profile import SpeedProfile
from roundsman.speed.controllers.throttle_table import ThrottleTable, ThrottleTableController
from roundsman.speed.lap import Lap, get_segment_count
from roundsman.speed.lap_runner import drive_laps
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.factory import check_same_vehicle, open_vehicle
from roundsman.speed.protocol import Handshake
from roundsman.speed.reports.track_map import LearnedTrack, get_learned_track
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.config_loader import read_json_model

PROFILE_FILE = "profile.json"


class ProfileFile(BaseModel):
    """The contents of profile.json."""

    format: Literal[1] = 1
    vehicle: Handshake
    driving: SpeedProfile | ThrottleTable = Field(discriminator="kind")

    @model_validator(mode="after")
    def _check_segments(self) -> Self:
        """Require a positive length, or a positive throttle, for each of the vehicle's segments."""
        if isinstance(self.driving, SpeedProfile):
            segment_values = np.diff(self.driving.markers)
        else:
            segment_values = np.array(self.driving.by_segment)
        segment_count = get_segment_count(self.vehicle)
        if len(segment_values) != segment_count or segment_values.min() <= 0:
            raise ValueError(f"driving does not describe {segment_count} segments")
        if not self.vehicle.has_markers and self.driving.track_map is None:
            raise ValueError("driving has no track_map, which segments = 0 requires")
        return self

    def create_controller(self) -> SpeedController:
        """Return a controller that drives this profile."""
        if isinstance(self.driving, SpeedProfile):
            return ModelBasedLearner(self.vehicle, self.driving)
        controller = ThrottleTableController(self.vehicle, self.driving.by_segment)
        if self.driving.track_map:
            controller.virtual_markers.set_track_map(self.driving.track_map)
        return controller


def save_profile(run_directory: Path, controller: SpeedController) -> None:
    """Write the controller's profile, if it has one yet."""
    profile = controller.profile
    if profile is not None:
        contents = ProfileFile.model_validate({"vehicle": controller.handshake, "driving": profile})
        write_file_atomically(run_directory / PROFILE_FILE, contents.model_dump_json().encode())


def load_learned_track(run_directory: Path) -> LearnedTrack | None:
    """Return the map in the run's profile, if it has one."""
    path = run_directory / PROFILE_FILE
    return (
        get_learned_track(read_json_model(ProfileFile, path).create_controller()) if path.exists() else None
    )


def run_profile(path: Path, settings: SpeedSettings, url: str | None, lap_count: int) -> Iterator[Lap]:
    """Drive up to `lap_count` laps without learning. A flip ends the run, as the next lap would flip too."""
    controller = read_json_model(ProfileFile, path).create_controller()
    with open_vehicle(settings, url) as link:
        check_same_vehicle(controller.handshake, link.handshake, path)
        for lap in itertools.islice(drive_laps(link, controller), lap_count):
            yield lap
            if lap.flipped:
                return
