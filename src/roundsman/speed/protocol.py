"""The vehicle protocol, version 1: one JSON object per line."""

import json
from typing import NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from roundsman.errors import InputError, RoundsmanError

PROTOCOL_VERSION = 1
MAX_THROTTLE = 255
MAX_LINE_BYTES = 4096
MAX_YAW_RATE = 10_000.0  # degrees/s
READING_PERIOD = 0.02  # s, nominal
INVALID_TOKEN = "invalid_token"  # the `error` value with which a vehicle rejects a hello message


class VehicleError(RoundsmanError, RuntimeError):
    """The vehicle or its link failed during a run."""


class Handshake(BaseModel):
    """The vehicle's reply to the host's hello message. The aliases are the JSON keys."""

    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)

    version: int = Field(default=PROTOCOL_VERSION, alias="hello", ge=PROTOCOL_VERSION, le=PROTOCOL_VERSION)
    segment_count: int = Field(alias="segments", ge=0, le=1000)  # 0: no markers
    critical_roll: float = Field(default=6.0, gt=0, lt=90)  # degrees; controllers stay below it
    flip_roll: float = Field(default=7.0, gt=0, le=90)  # degrees; the vehicle derails above it
    lockstep: bool = False  # the vehicle's clock advances only when it receives a throttle
    at_start: bool = True  # the vehicle is at rest on the start marker

    @field_validator("segment_count")
    @classmethod
    def _check_segment_count(cls, segment_count: int) -> int:
        if segment_count == 1:
            raise ValueError("expected 0 for no markers, or at least 2")
        return segment_count

    @property
    def has_markers(self) -> bool:
        return self.segment_count > 0


class Reading(NamedTuple):
    """One sensor sample from the vehicle."""

    t: float  # s, on the vehicle's clock
    segment: int  # index of the track segment; 0 begins at the start marker. Always 0 without markers
    roll: float  # degrees
    flipped: bool
    yaw_rate: float | None = None  # degrees/s, positive to the left; None if the vehicle sends none


class _ReadingMessage(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    t: float
    segment: int = Field(ge=0)
    roll: float = Field(ge=-360, le=360)
    flipped: bool
    yaw_rate: float | None = Field(default=None, ge=-MAX_YAW_RATE, le=MAX_YAW_RATE)


class VehicleLink(Protocol):
    """The host's end of a connection to a vehicle, after the handshake."""

    handshake: Handshake

    def receive_reading(self) -> Reading:
        """Block until the next reading. Raise `VehicleError` if the link is lost."""

    def send_throttle(self, throttle: int) -> None:
        """Reply to the last reading with a throttle from 0 to `MAX_THROTTLE`."""


def encode_message(message: dict[str, object]) -> bytes:
    """Serialize `message` as one line of JSON."""
    return json.dumps(message).encode() + b"\n"


def decode_message(line: bytes) -> dict[str, object] | None:
    """Return the JSON object in `line`, or None if the line is malformed."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None


def format_reading(reading: Reading, has_markers: bool) -> dict[str, object]:
    """Return the message for `reading`, without the keys of sensors that the vehicle lacks."""
    message = reading._asdict()
    if not has_markers:
        del message["segment"]
    if reading.yaw_rate is None:
        del message["yaw_rate"]
    return message


def parse_reading(message: dict[str, object] | None, has_markers: bool = True) -> Reading | None:
    """Return the reading in `message`, or None if it is not valid. Only `has_markers` needs `segment`."""
    if message is not None and not has_markers:
        message = message | {"segment": 0}
    try:
        fields = _ReadingMessage.model_validate(message)
    except ValidationError:
        return None
    return Reading(fields.t, fields.segment, fields.roll, fields.flipped, fields.yaw_rate)


def check_roll_limits(handshake: Handshake, source: str) -> Handshake:
    """Return `handshake`, or raise an `InputError` that names `source` if its roll limits are misordered."""
    if handshake.critical_roll >= handshake.flip_roll:
        raise InputError(
            f"{source}: critical_roll = {handshake.critical_roll} must be below "
            f"flip_roll = {handshake.flip_roll}."
        )
    return handshake
