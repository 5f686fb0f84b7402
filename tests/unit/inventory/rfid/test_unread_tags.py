import numpy as np
import pytest

from roundsman.inventory import Read
from roundsman.inventory.recording.tag_history_file import load_tag_history, save_tag_history
from roundsman.inventory.rfid.read_statistics import ReadStatistics
from roundsman.inventory.rfid.tag_history import TagHistory, update_history
from roundsman.inventory.rfid.unread_tags import (
    UnreadTagConfig,
    estimate_overlooked_tags,
    estimate_unread_count,
)


def create_statistics(**sighting_counts):
    statistics = ReadStatistics()
    for index in range(max(sighting_counts.values())):
        statistics.record_reads(
            [Read(epc) for epc, count in sighting_counts.items() if index < count], index, 0.0
        )
    return statistics


@pytest.mark.parametrize(("shape", "mean"), [(2, 20), (3, 10), (4, 5), (2, 3)])
def test_estimate_is_within_factor_of_two_for_varied_detectability(shape, mean):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(shape, mean / shape, 20_000))
    ratio = estimate_unread_count(counts[counts > 0], UnreadTagConfig()) / np.count_nonzero(counts == 0)
    assert 0.5 < ratio < 2


def test_unread_tag_is_probably_present_only_if_it_was_hard_to_read():
    others = {f"tag{index}": 20 for index in range(50)}
    history = update_history(TagHistory(), create_statistics(hard=3, easy=40, **others), 1.0)
    positions, probabilities = estimate_overlooked_tags(
        history, create_statistics(**others), UnreadTagConfig()
    )
    assert positions.tolist() == [[1, 0], [19.5, 0]]
    assert probabilities[0] > 0.5 > 0.1 > probabilities[1]
    _, searched = estimate_overlooked_tags(history, create_statistics(**others), UnreadTagConfig(), 1.0)
    assert searched[0] < 0.2


def test_history_averages_runs_forgets_absent_tags_and_survives_saving(tmp_path):
    history = update_history(TagHistory(), create_statistics(kept=2, sold=5), 1.0)
    summaries = []
    for _ in range(4):
        save_tag_history(tmp_path, update_history(history, create_statistics(kept=10), 1.2))
        history = load_tag_history(tmp_path)
        summaries.append((history.sighting_counts[0], history.absent_run_counts.tolist()))
    assert summaries == [(6, [0, 1]), (8, [0, 2]), (9, [0, 3]), (9.5, [0])]
    assert (history.epcs, history.effort) == (["kept"], 1.2)
