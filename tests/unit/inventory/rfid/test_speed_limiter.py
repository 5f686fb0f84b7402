import pytest

from roundsman.inventory.rfid.speed_limiter import ReadRateSpeedLimiter


@pytest.mark.parametrize(
    ("new_tag_count", "repeated_read_count", "is_slowed"),
    [(1, 30, False), (6, 9, True), (1, 0, False), (6, 0, True)],
)
def test_speed_is_reduced_only_while_reader_is_saturated(new_tag_count, repeated_read_count, is_slowed):
    limiter = ReadRateSpeedLimiter()
    for _ in range(100):
        limiter.update(new_tag_count + repeated_read_count, new_tag_count, 0.1)
    assert (limiter.speed_scale < 0.9) == is_slowed
