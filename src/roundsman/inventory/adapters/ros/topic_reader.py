"""Tag reads from a ROS topic of any supported message type."""

import math
from typing import Any, NamedTuple

from roundsman.inventory.adapters.base import ReaderUnavailableError
from roundsman.inventory.adapters.reader_config import MAX_MISSED_KEEPALIVES, ReaderLinkConfig
from roundsman.inventory.adapters.ros.node import DynamicSubscription, RosNode
from roundsman.inventory.adapters.ros.tag_parser import TagParser
from roundsman.inventory.messages import Read


class TopicReaderConfig(NamedTuple):
    queue_depth: int = 5000  # messages
    max_excess_rejections: int = 3  # by which rejected reads may outnumber accepted ones


class TopicReader:
    """A `TagReader` that subscribes in `check_liveness`, once a publisher shows the topic's type."""

    def __init__(
        self,
        node: RosNode,
        settings: ReaderLinkConfig,
        config: TopicReaderConfig = TopicReaderConfig(),
    ) -> None:
        self._node = node
        self._topic = settings.source
        self._keepalive_period = settings.keepalive
        self._config = config
        self._parser = TagParser(self._topic)
        self._reads: list[Read] = []
        self._received_at = -math.inf
        self._subscription = DynamicSubscription(
            node, self._topic, self._on_message, config.queue_depth, ReaderUnavailableError
        )

    @property
    def pending_read_count(self) -> int:
        return len(self._reads)

    @property
    def rejected_count(self) -> int:
        return self._parser.rejected_count

    def check_liveness(self) -> float:
        if not self._subscription.ensure_subscribed():
            raise ReaderUnavailableError(f"nothing publishes tags on {self._topic}; check reader.source")
        if self._parser.rejected_count > self._parser.accepted_count + self._config.max_excess_rejections:
            raise ReaderUnavailableError(self._parser.first_error)
        if self._keepalive_period is None:
            return math.inf
        deadline = self._received_at + MAX_MISSED_KEEPALIVES * self._keepalive_period
        if deadline <= self._node.get_time():
            raise ReaderUnavailableError(f"the reader's keepalives on {self._topic} have stopped")
        return self._node.convert_to_monotonic(deadline)

    def take_reads(self) -> list[Read]:
        reads = self._reads
        self._reads = []
        return reads

    def close(self) -> None:
        """The subscription ends with the node."""

    def _on_message(self, message: Any, received_at: float) -> None:
        self._reads += self._parser.parse_message(message)
        self._received_at = received_at
