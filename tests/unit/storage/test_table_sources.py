import os

import pytest
from support.stock_files import write_file

from roundsman.errors import InputError
from roundsman.storage.table_sources import MAX_BYTES, load_table_sources


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["Crème brûlée €5", "Piña niño", "Größe", "Blåbær øl", "São João ação", "™"])
def test_short_file_in_each_encoding_keeps_accents(tmp_path, encoding, name):
    text = f"EAN;Name;Qty\r\n0614141000012;{name};3\r\n"
    (source,) = load_table_sources(write_file(tmp_path, text.encode(encoding)))
    with source.open_text() as file:
        assert file.read() == text


def test_file_above_size_limit_is_rejected(tmp_path):
    path = write_file(tmp_path, "")
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than"):
        load_table_sources(path)


def test_pipe_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a pipe"):
        load_table_sources(tmp_path / "pipe")
