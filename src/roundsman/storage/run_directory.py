"""Creating, locking and resuming a run's output directory."""

import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock
from pydantic import BaseModel

from roundsman.errors import InputError
from roundsman.storage.atomic import PARTIAL_SUFFIX, write_file_atomically
from roundsman.storage.config_loader import FORMAT_VERSION, read_config_file, serialize_config, validate_model

SETTINGS_FILE = "settings.toml"
SUMMARY_FILE = "summary.json"
LOCK_FILE = ".lock"
DEFAULT_PARENT_DIRECTORY = Path("runs")
TEMPORARY_FILE_NAMES = frozenset({LOCK_FILE, f".{SETTINGS_FILE}{PARTIAL_SUFFIX}"})
"""The files that remain if the process is killed in `create_run_directory`."""

OPTIONAL_TABLES = frozenset({"faults", "sensors", "battery", "depth_camera", "reward"})
"""The settings tables that runs of release 0.3.0 lack. The other tables identify the kind of a run."""


def check_directory_empty(output_directory: Path) -> None:
    """Raise `InputError` unless `output_directory` is absent or contains only `TEMPORARY_FILE_NAMES`."""
    if output_directory.exists() and not _is_empty_directory(output_directory):
        raise InputError(
            f"{output_directory}: already exists and is not an empty directory. Choose another --out."
        )


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and all(child.name in TEMPORARY_FILE_NAMES for child in path.iterdir())


def create_run_directory(output_directory: Path, config: BaseModel) -> None:
    """Create `output_directory`, which must be absent or empty, and write `config` to its settings file."""
    check_directory_empty(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(output_directory):
        # Another process may have written to the directory before the lock was acquired.
        check_directory_empty(output_directory)
        write_file_atomically(output_directory / SETTINGS_FILE, serialize_config(config).encode())


def create_or_resume_run_directory(
    output_directory: Path, config: BaseModel, ignored_keys: Container[str] = ()
) -> None:
    """Create a run directory or, if it exists, raise `InputError` unless its settings equal `config`.

    `ignored_keys` names the settings that may differ, each as "table.key".
    """
    settings_path = output_directory / SETTINGS_FILE
    if not settings_path.is_file():
        create_run_directory(output_directory, config)
        return
    stored_values = read_config_file(settings_path)
    expected_tables = type(config).model_fields.keys()
    if not expected_tables - OPTIONAL_TABLES <= stored_values.keys() <= expected_tables:
        raise InputError(f"{output_directory}: contains another kind of run. Choose another --out.")
    stored_tables = validate_model(type(config), stored_values, str(settings_path)).model_dump()
    for table_name, table in config.model_dump().items():
        for key, value in table.items():
            stored_value = stored_tables[table_name][key]
            if stored_value != value and f"{table_name}.{key}" not in ignored_keys:
                raise InputError(
                    f"{output_directory}: contains a run with {table_name}.{key} = {stored_value!r}, "
                    f"not {value!r}. Use the same settings to resume it, or choose another --out."
                )


@contextmanager
def lock_directory(run_directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `run_directory`. Raise `InputError` at once if another process holds it."""
    lock = filelock.FileLock(run_directory / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{run_directory}: locked by another process. Wait for it to end, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def ensure_output_directory(output_directory: Path | None, prefix: str) -> Path:
    """Create `output_directory` if it is absent, and return it. For None, create a new one in runs/."""
    if output_directory is None:
        return create_timestamped_directory(DEFAULT_PARENT_DIRECTORY, prefix)
    output_directory.mkdir(parents=True, exist_ok=True)
    return output_directory


def create_timestamped_directory(parent_directory: Path, prefix: str) -> Path:
    """Create and return a new directory named `prefix`-DATE-TIME, with a number appended if that exists."""
    name = f"{prefix}-{datetime.now():%Y%m%d-%H%M%S}"
    directory = parent_directory / name
    attempt = 1
    while True:
        try:
            directory.mkdir(parents=True)
        except FileExistsError:
            attempt += 1
            directory = parent_directory / f"{name}-{attempt}"
        else:
            return directory


def write_summary(run_directory: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Write `values` and the format version to the run's summary file, and return what was written."""
    summary = {"format": FORMAT_VERSION} | values
    write_file_atomically(run_directory / SUMMARY_FILE, json.dumps(summary, indent=1).encode())
    return summary
