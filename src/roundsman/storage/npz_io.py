"""Size-limited NumPy archives."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roundsman.errors import InputError
from roundsman.storage.atomic import write_file_atomically

MAX_UNCOMPRESSED_BYTES = 1_000_000_000


def save_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` to a compressed archive, atomically."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    write_file_atomically(path, buffer.getvalue())


@contextmanager
def open_npz(path: Path, description: str, hint: str) -> Iterator[Mapping[str, NDArray[Any]]]:
    """Yield the arrays of an archive by name.

    Raise `InputError` if the archive is corrupt or too large, or if the block fails on a missing or malformed
    array. The message says that the file is not `description`, and ends with `hint`.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            uncompressed_bytes = sum(entry.file_size for entry in archive.infolist())
        if uncompressed_bytes > MAX_UNCOMPRESSED_BYTES:
            raise InputError(f"{path}: unpacks to more than {MAX_UNCOMPRESSED_BYTES:,} bytes. {hint}")
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, EOFError) as error:
        raise InputError(f"{path}: not {description} ({error}). {hint}") from None
