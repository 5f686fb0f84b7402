"""The WebSocket messages. Each is a JSON object with a `type`; other keys are in camel case."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from roundsman.speed.pipelines.manual_session import ParticipantName

type ServerMessage = dict[str, Any]

AxisValue = Annotated[float, Field(ge=-1, le=1)]


class ControlsMessage(BaseModel):
    """The current input. The page repeats it as a heartbeat."""

    type: Literal["controls"]
    forward: AxisValue
    turn: AxisValue = 0.0
    playback_speed: float = Field(default=1.0, alias="playbackSpeed", ge=1, le=100)


class StopMessage(BaseModel):
    """End the active request."""

    type: Literal["stop"]


class ManualSessionRequest(BaseModel):
    """Drive practice laps or timed laps."""

    type: Literal["practise", "race"]
    track: str
    name: ParticipantName


class LearnerRequest(BaseModel):
    """Stream one learning run (`watch`), or complete the runs that a comparison needs (`prepare`)."""

    type: Literal["watch", "prepare"]
    track: str


class TeleoperationRequest(BaseModel):
    """Drive the inventory robot, seeing the ground truth (`store`) or only the robot's `maps`."""

    type: Literal["teach"]
    store: str
    view: Literal["store", "maps"]
    name: ParticipantName


class ReviewRequest(BaseModel):
    """Keep or discard the episode that has just been driven."""

    type: Literal["keep", "discard"]


Request = ManualSessionRequest | LearnerRequest | TeleoperationRequest | ReviewRequest
"""A message that starts work on the connection's worker thread."""
ClientMessage = ControlsMessage | StopMessage | Request

_ADAPTER: TypeAdapter[ClientMessage] = TypeAdapter(Annotated[ClientMessage, Field(discriminator="type")])


def parse_client_message(text: str) -> ClientMessage:
    """Return the message in `text`, or raise pydantic's `ValidationError`."""
    return _ADAPTER.validate_json(text)
