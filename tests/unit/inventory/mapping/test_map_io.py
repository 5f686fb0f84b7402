import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, UNKNOWN, RosMap, read_map, write_map

HEADER = "image: é floor.png\nresolution: 0.05\norigin: [1, -2.5, 0.5]\n"
GRAY_LEVELS = [0, 50, 100, 128, 205, 254]
DEFAULT_CELLS = [OCCUPIED, OCCUPIED, UNKNOWN, UNKNOWN, UNKNOWN, FREE]


@pytest.fixture
def write_and_read_map(tmp_path):
    def write_and_read_map(header=HEADER, image=None):
        (image or Image.fromarray(np.array([GRAY_LEVELS], np.uint8))).save(tmp_path / "é floor.png")
        (tmp_path / "map.yaml").write_bytes(header if isinstance(header, bytes) else header.encode())
        return read_map(tmp_path / "map.yaml")

    return write_and_read_map


@pytest.mark.parametrize(
    ("extra_keys", "expected"),
    [
        ("", DEFAULT_CELLS),
        ("free_thresh: 0.25\nnegate: 0", DEFAULT_CELLS),
        ("mode: Scale\nnegate: false", DEFAULT_CELLS),
        ("negate: 1", [FREE, UNKNOWN, UNKNOWN, UNKNOWN, OCCUPIED, OCCUPIED]),
        ("negate: true\nfree_thresh: 0.2", [FREE, FREE, UNKNOWN, UNKNOWN, OCCUPIED, OCCUPIED]),
        ("mode: RAW", [FREE, UNKNOWN, OCCUPIED, UNKNOWN, UNKNOWN, UNKNOWN]),
    ],
)
def test_gray_levels_follow_nav2_thresholds(write_and_read_map, extra_keys, expected):
    assert write_and_read_map(HEADER + extra_keys).cells.tolist() == [expected]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "I;16"])
def test_pixel_formats_give_equal_cells(write_and_read_map, mode):
    image = Image.fromarray(np.array([GRAY_LEVELS], np.uint8))
    image = (
        Image.fromarray(np.array([GRAY_LEVELS], np.uint16) * 257) if mode == "I;16" else image.convert(mode)
    )
    assert write_and_read_map(image=image).cells.tolist() == [DEFAULT_CELLS]


def test_transparent_pixel_is_unknown_and_row_zero_is_bottom(write_and_read_map):
    pixels = np.array([[(254, 254, 254, 200)], [(0, 0, 0, 255)]], np.uint8)
    assert write_and_read_map(image=Image.fromarray(pixels)).cells.tolist() == [[OCCUPIED], [UNKNOWN]]


@pytest.mark.parametrize(
    "header",
    [
        "\ufeff" + HEADER.replace("\n", "\r\n"),
        "# Floor 2\n\n" + HEADER.replace("resolution", "Resolution"),
        HEADER.replace("0.05", "5e-2"),
    ],
)
def test_header_with_bom_comments_or_exponent_is_parsed(write_and_read_map, header):
    assert write_and_read_map(header)[1:] == (0.05, (1, -2.5, 0.5))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (HEADER.replace("0.5]", "-nan]"), "origin.2 = '-nan'"),
        (HEADER.replace("0.05", "0,05"), "resolution = '0,05'"),
        (HEADER.replace("-2.5", "-2,5"), "origin"),
        (HEADER.replace("0.05", "0"), "resolution = 0"),
        (HEADER.replace("resolution", "size"), "resolution is missing"),
        (HEADER.replace("é", "no"), "no floor.png: No such file"),
        (HEADER.replace("é floor.png", "map.yaml"), "cannot read the image"),
        (HEADER + "mode: binary", "'trinary', 'scale' or 'raw'"),
        (HEADER + "free_thresh: 0.9", "must be below occupied_thresh"),
        (HEADER + "  [", "not valid YAML"),
        ("", "not a ROS map"),
        (b"\x89PNG", "not UTF-8"),
        pytest.param("#" * 2_000_000, "larger than", id="huge"),
    ],
)
def test_invalid_header_error_names_file_and_cause(write_and_read_map, header, cause):
    with pytest.raises(InputError, match=rf"map\.yaml.*{cause}"):
        write_and_read_map(header)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"P5 9 9 255 ab", "cannot read"), (b"P5 9000 9000 255 ", "limit")]
)
def test_truncated_or_oversized_image_is_rejected(write_and_read_map, tmp_path, content, cause):
    (tmp_path / "a.pgm").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        write_and_read_map(HEADER.replace("é floor.png", "a.pgm"))


@given(
    cells=arrays(
        np.int8, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([FREE, OCCUPIED, UNKNOWN])
    ),
    origin=st.tuples(*[st.floats(-1e7, 1e7)] * 3),
)
def test_written_map_round_trips(tmp_path_factory, cells, origin):
    path = tmp_path_factory.mktemp("map") / "map.yaml"
    write_map(path, RosMap(cells, 0.1, origin))
    np.testing.assert_array_equal(read_map(path).cells, cells)
    assert read_map(path)[1:] == (0.1, origin)
