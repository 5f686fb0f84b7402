"""Estimates of the tags that a run has not read, from how often it read the others.

The expected number of sightings varies smoothly between tags, so those that were sighted once or twice
predict those that were never sighted. Tags that never answer leave no trace, and are not counted.
"""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.rfid.read_statistics import ReadStatistics
from roundsman.inventory.rfid.tag_history import TagHistory, find_history_indices


class UnreadTagConfig(NamedTuple):
    singleton_weight: float = 0.43  # unread tags per tag that was sighted once
    doubleton_weight: float = 0.13
    location_decay: float = 3.0  # sightings over which a tag's evidence of unread neighbors falls by e
    min_mean_sighting_count: float = 3.0  # with fewer, the reader does not report every read
    min_departure_probability: float = 0.01  # that a tag of the last run has left the store
    search_weight: float = 2.0  # ordinary passes that one closer and slower return to a tag is worth


def has_sighting_counts(statistics: ReadStatistics, config: UnreadTagConfig) -> bool:
    return statistics.mean_sighting_count >= config.min_mean_sighting_count


def estimate_unread_count(counts: FloatArray, config: UnreadTagConfig) -> float:
    """Return the number of unread tags among neighbors of the tags with these sighting `counts`.

    It is at least the bias-corrected Chao1 estimate, which is larger if singletons outnumber doubletons.
    """
    singletons = int(np.count_nonzero(counts == 1))
    doubletons = int(np.count_nonzero(counts == 2))
    chao1 = singletons * (singletons - 1) / (2 * (doubletons + 1))
    return max(config.singleton_weight * singletons + config.doubleton_weight * doubletons, chao1)


def compute_location_weights(counts: FloatArray, config: UnreadTagConfig) -> FloatArray:
    """Return each tag's relative evidence that unread tags are near it."""
    return np.asarray(np.exp(-counts / config.location_decay))


def estimate_overlooked_tags(
    history: TagHistory,
    statistics: ReadStatistics,
    config: UnreadTagConfig,
    search_counts: FloatArray | float = 0.0,
) -> tuple[FloatArray, FloatArray]:
    """Return the positions of the earlier runs' unread tags, and the probability that each is still readable.

    The fraction that has left is learned from the tags that were easy to read. `search_counts` are the
    times that this run has returned to each tag.
    """
    is_unread = find_history_indices(history, statistics) < 0
    if not is_unread.any():
        return np.empty((0, 2)), np.empty(0)
    # A tag's sighting count is modeled as negative binomial, because each run takes another path.
    miss_probabilities = (1 + history.sighting_counts / 3) ** -3.0
    is_frequent = (history.sighting_counts >= np.median(history.sighting_counts)) & (
        history.absent_run_counts == 0
    )
    departure_probability = max(
        is_unread[is_frequent].sum() / max(is_frequent.sum(), 1), config.min_departure_probability
    )
    pass_counts = 1 + history.absent_run_counts + config.search_weight * search_counts
    present = (1 - departure_probability) * miss_probabilities**pass_counts
    # A tag with very few sightings was read by luck, and most such tags do not count as readable.
    readable = 1 - np.exp(-history.sighting_counts / config.location_decay)
    return history.positions[is_unread], (readable * present / (present + departure_probability))[is_unread]
