"""Rejection of readings that are well-formed but implausible.

A corrupted line can still be valid JSON, so a jump in time or a flip is accepted only when the next reading
confirms it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from roundsman.speed.protocol import Reading, VehicleError, VehicleLink


class ReadingFilterConfig(NamedTuple):
    max_reading_gap: float = 0.25  # s between two consecutive readings
    max_rejected_count: int = 25  # consecutive readings


def iter_valid_readings(link: VehicleLink, config: ReadingFilterConfig) -> Iterator[Reading]:
    """Yield readings with a valid timestamp and segment index. Send throttle 0 for each other reading.

    After one reading with a yaw rate, and on a vehicle without markers, all yielded readings have one.
    """
    segment_count = max(link.handshake.segment_count, 1)
    needs_yaw_rate = not link.handshake.has_markers
    last_valid: Reading | None = None
    rejected: list[Reading] = []
    while True:
        last_rejected = rejected[-1] if rejected else None
        reading = _restore_flipped_flag(link.receive_reading(), last_valid, last_rejected)
        lacks_yaw_rate = needs_yaw_rate and reading.yaw_rate is None
        is_complete = reading.segment < segment_count and not lacks_yaw_rate
        if is_complete and _is_plausible(reading, last_valid, last_rejected, config):
            last_valid = reading
            needs_yaw_rate = reading.yaw_rate is not None
            rejected.clear()
            yield reading
            continue
        rejected.append(reading)
        if len(rejected) > config.max_rejected_count:
            if lacks_yaw_rate:
                raise VehicleError(
                    f"{len(rejected)} consecutive invalid readings. The last had no yaw_rate, which is "
                    "required with segments = 0, and in every reading after the first that has it"
                )
            raise VehicleError(
                f"{len(rejected)} consecutive invalid readings. The last had t = {reading.t} and "
                f"segment = {reading.segment}; expected increasing t and segment < {segment_count}"
            )
        link.send_throttle(0)


def _restore_flipped_flag(
    reading: Reading, last_valid: Reading | None, last_rejected: Reading | None
) -> Reading:
    """Confirm a flip that lasted for one reading, after which the vehicle was back at the start."""
    if last_valid is None or last_rejected is None:
        return reading
    if last_rejected.flipped and not last_valid.flipped and reading.segment == 0:
        return reading._replace(flipped=True)
    return reading


def _is_plausible(
    reading: Reading, last_valid: Reading | None, last_rejected: Reading | None, config: ReadingFilterConfig
) -> bool:
    if last_valid is None or last_valid.flipped:
        return True
    if reading.flipped:
        return last_rejected is not None and last_rejected.flipped
    if reading.t <= last_valid.t:
        return False
    if reading.t - last_valid.t <= config.max_reading_gap:
        return True
    return last_rejected is not None and 0 < reading.t - last_rejected.t <= config.max_reading_gap
