"""The `[reader]` table of robot.toml."""

import re
from itertools import pairwise
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from roundsman.storage.config_loader import ConfigModel

EXPORT_SOURCE = "export"
LLRP_SCHEME = "llrp"
MAX_MISSED_KEEPALIVES = 3
"""Periods of `reader.keepalive` without a message, after which a reader counts as lost."""

MAX_PORT = 2**16 - 1  # of an LLRP antenna ID
TOPIC_PATTERN = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def validate_topic(name: str) -> str:
    """Return `name` if it is an absolute, relative or private ROS name, or raise `ValueError`."""
    if not TOPIC_PATTERN.fullmatch(name):
        raise ValueError("a topic name has only letters, digits and underscores, separated by slashes")
    return name


Topic = Annotated[str, AfterValidator(validate_topic)]


class ReaderLinkConfig(ConfigModel):
    """Where one reader's reads come from. `power` and `session` apply only to an LLRP reader."""

    source: str = "tags"
    keepalive: float | None = Field(default=None, ge=0.01, le=60)  # s
    power: float | None = Field(default=None, ge=0, le=40)  # dBm
    session: int | None = Field(default=None, ge=0, le=3)  # Gen2 session

    @property
    def is_topic(self) -> bool:
        return self.source != EXPORT_SOURCE and bool(TOPIC_PATTERN.fullmatch(self.source))

    @field_validator("source")
    @classmethod
    def _validate_source(cls, source: str) -> str:
        url = urlsplit(source)
        is_llrp_url = url.scheme == LLRP_SCHEME and url.hostname and url.port != 0
        if not is_llrp_url and not TOPIC_PATTERN.fullmatch(source):
            raise ValueError(f'expected "llrp://HOST", "llrp://HOST:PORT", a topic, or "{EXPORT_SOURCE}"')
        return source


class AdditionalReaderConfig(ReaderLinkConfig):
    """A further reader. Its port `n` is port `port_offset + n` of the robot."""

    source: str
    port_offset: int = Field(ge=1, le=254)


class ReaderAssignment(NamedTuple):
    """A reader, and the robot's ports that belong to it: from `port_offset + 1` to `max_port`."""

    link: ReaderLinkConfig
    port_offset: int
    max_port: int

    def get_reader_ports(self, robot_ports: list[int]) -> list[int]:
        """Return this reader's own numbers for those of `robot_ports` that belong to it."""
        return [port - self.port_offset for port in robot_ports if self.port_offset < port <= self.max_port]


class ReaderConfig(ReaderLinkConfig):
    additional: tuple[AdditionalReaderConfig, ...] = Field(default=(), max_length=7)

    @property
    def assignments(self) -> list[ReaderAssignment]:
        """One for each reader, in the order of their ports."""
        additional = sorted(self.additional, key=lambda link: link.port_offset)
        bounds = pairwise([0, *(link.port_offset for link in additional), MAX_PORT])
        return [ReaderAssignment(link, *pair) for link, pair in zip([self, *additional], bounds, strict=True)]

    @model_validator(mode="after")
    def _check_readers_are_distinct(self) -> Self:
        sources = [self.source, *(link.source for link in self.additional)]
        if self.additional and (EXPORT_SOURCE in sources or len(set(sources)) < len(sources)):
            raise ValueError(f'each of several readers needs its own source, and not "{EXPORT_SOURCE}"')
        if len({link.port_offset for link in self.additional}) < len(self.additional):
            raise ValueError("each additional reader needs its own port_offset")
        return self
