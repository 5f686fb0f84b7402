"""The record of the tuning values that a run used."""

import json
from pathlib import Path

from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.config_loader import FORMAT_VERSION

TUNING_FILE = "tuning.json"


def save_tuning(run_directory: Path, config: tuple[object, ...]) -> None:
    """Write `config`, a named tuple of values and other named tuples, to the run's `tuning.json`."""
    content = json.dumps({"format": FORMAT_VERSION, "tuning": _convert_named_tuples(config)}, indent=2)
    write_file_atomically(run_directory / TUNING_FILE, content.encode())


def _convert_named_tuples(value: object) -> object:
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return {name: _convert_named_tuples(field) for name, field in value._asdict().items()}
    return value
