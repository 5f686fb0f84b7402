"""The tag history of a run directory, which a later run loads with its prior map."""

from pathlib import Path

import numpy as np

from roundsman.inventory.rfid.tag_history import TagHistory
from roundsman.storage.config_loader import FORMAT_VERSION, check_format_version
from roundsman.storage.npz_io import open_npz, save_npz

TAG_HISTORY_FILE = "tag_history.npz"


def save_tag_history(run_directory: Path, history: TagHistory) -> None:
    arrays = history._asdict() | {"epcs": np.array(history.epcs, str), "format": FORMAT_VERSION}
    save_npz(run_directory / TAG_HISTORY_FILE, arrays)


def load_tag_history(run_directory: Path) -> TagHistory:
    """Return an empty history if the directory has none."""
    path = run_directory / TAG_HISTORY_FILE
    if not path.is_file():
        return TagHistory()
    with open_npz(path, "a tag history", "Remove it, and only the map will serve as the prior.") as arrays:
        check_format_version(arrays["format"].item(), path)
        epcs = arrays["epcs"].tolist()
        return TagHistory(
            epcs=epcs,
            positions=arrays["positions"].reshape(len(epcs), 2),
            sighting_counts=arrays["sighting_counts"].reshape(len(epcs)),
            absent_run_counts=arrays["absent_run_counts"].reshape(len(epcs)),
            effort=float(arrays["effort"]),
        )
