"""Atomic file writes."""

import os
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


def write_file_atomically(path: Path, data: bytes) -> None:
    """Replace the contents of `path` with `data`. A crash or a full disk leaves the old contents intact."""
    temporary_path = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    temporary_path.replace(path)
