"""The prior map that the `[run]` settings name."""

from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.pipelines.config import RunOptions
from roundsman.inventory.recording.prior_loader import load_prior


def load_configured_prior(options: RunOptions, default_start: Pose2D | None = None) -> Prior | None:
    """Load `options.prior`, if it is set. `default_start` applies if `options.start` is not."""
    if options.prior:
        return load_prior(options.prior, options.start or default_start)
    if options.start:
        raise InputError("--start is a pose on a prior map. Give --prior too, or omit --start.")
    return None


def create_prior_mismatch_error(options: RunOptions, prior: Prior) -> InputError:
    x, y, yaw = prior.start
    return InputError(
        f"{options.prior}: does not match the robot's scans near x, y, yaw = {x:.2f}, {y:.2f}, {yaw:.2f}. "
        "Give this store's map and the correct --start, with walls or shelves in the lidar's range; "
        "or count without --prior."
    )
