"""The comparison of invented lap times. The assertions use the JSON keys."""

import json
import math
import re
import statistics

import pytest
from scipy import stats

from roundsman.speed.lap import Lap, LapStart, save_lap
from roundsman.speed.pipelines.compare import build_comparison
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.protocol import Handshake
from roundsman.storage.run_directory import create_run_directory, write_summary

PEOPLE_TIMES = [11.2, 12.9, 10.8, 13.5]
LEARNER_TIMES = [10.4, 10.5, 10.3]


def compare_table(tmp_path, text):
    """Return the summary's JSON values and the page."""
    path = tmp_path / "times.csv"
    path.write_text(text, encoding="utf-8")
    summary, page = build_comparison([path])
    return summary.model_dump(mode="json"), page


def test_welch_test_uses_one_best_lap_per_participant(tmp_path):
    rows = ["name,time,kind"]
    for index, best_time in enumerate(PEOPLE_TIMES):
        rows += [f"P{index},{best_time + delay},person" for delay in (2, 0, 1)]
    rows += [f"R{index},{best_time},learner" for index, best_time in enumerate(LEARNER_TIMES)]
    summary, _ = compare_table(tmp_path, "\n".join(rows))

    difference = 1.7
    people_variance = statistics.variance(PEOPLE_TIMES) / 4  # of the mean
    learner_variance = statistics.variance(LEARNER_TIMES) / 3
    standard_error = math.sqrt(people_variance + learner_variance)
    degrees_of_freedom = standard_error**4 / (people_variance**2 / 3 + learner_variance**2 / 2)
    t_statistic = difference / standard_error
    half_width = stats.t.ppf(0.995, degrees_of_freedom) * standard_error
    (test,) = summary["tests"]
    assert test["t"] == pytest.approx(t_statistic)
    assert test["df"] == pytest.approx(degrees_of_freedom)
    assert test["p"] == pytest.approx(2 * stats.t.sf(t_statistic, degrees_of_freedom))
    assert test["interval"] == pytest.approx([difference - half_width, difference + half_width])
    assert summary["groups"]["people"]["average"] == {"laps": 3, "failures": 0, "finish": 12.1}


def test_hand_typed_table_is_merged_by_name_and_too_small_for_test(tmp_path):
    lines = [
        "\ufeffClass 7b",
        "",
        "Participant;Lap time (s);Practice",
        "Zoë;9,5;yes",
        " zoë ;0:12,50;",
        "ZOË;DNF;no",
        ";;",
        "<b>;13 s;",
        "Max;flip;",
        "Total;35;",
    ]
    summary, page = compare_table(tmp_path, "\n".join(lines))
    assert summary["entrants"] == [
        {"name": "Zoë", "group": "people", "practice_laps": 1, "laps": 2, "failures": 1, "finish": 12.5},
        {"name": "<b>", "group": "people", "practice_laps": 0, "laps": 1, "failures": 0, "finish": 13},
        {"name": "Max", "group": "people", "practice_laps": 0, "laps": 1, "failures": 1, "finish": None},
    ]
    (test,) = summary["tests"]
    assert test.keys() == {"learner", "confidence", "p", "says"}
    assert test["p"] is None
    assert "has 2 and 0" in test["says"]
    assert "<b>&lt;b&gt;</b>" in page


def test_average_includes_flips_of_participant_who_never_finished(tmp_path):
    summary, _ = compare_table(tmp_path, "name,time\nA,12.0\nB,flip\nB,flip")
    assert summary["groups"]["people"]["average"] == {"laps": 1.5, "failures": 1, "finish": 12}


def test_average_lap_time_is_labeled_with_finisher_count(tmp_path):
    summary, page = compare_table(tmp_path, "name,time\nA,11\nB,12\nC,16\nD,flip")
    people = summary["groups"]["people"]
    assert (people["entrants"], people["finishers"], people["average"]["finish"]) == (4, 3, 13)
    assert "people, average of 3 who finished <small>(laps and failures: all 4)" in page


def test_page_starts_with_every_lap_of_the_viewer(tmp_path):
    path = tmp_path / "times.csv"
    path.write_text("name,time,practice\nAda,15,yes\nAda,13,no\nAda,flip,no\nAda,12,no\nBo,11,no")
    own_laps = (
        build_comparison([path], viewer_name="ADA").page.split('id="own-laps"')[1].split("</figure>")[0]
    )
    assert re.findall(r"<li[^>]*>([^<]*)", own_laps) == ["13.00", "flipped", "12.00", "15.00"]
    assert "2 of 2" in own_laps
    assert 'id="own-laps"' not in build_comparison([path], viewer_name="Cy").page


def save_run(directory, settings):
    """Save laps of 11, 12 and 13 s."""
    directory.mkdir()
    create_run_directory(directory, settings)
    for number in (1, 2, 3):
        columns = {"t": [0, 5, 10 + number], "segment": [0, 1, 0], "roll": [0, 1, 0], "throttle": [90, 90, 0]}
        save_lap(directory, number, Lap(vehicle=Handshake(segment_count=2), start=LapStart.FLYING, **columns))


EMPTY_LAP = Lap(vehicle=Handshake(segment_count=2), start=LapStart.FLYING).model_dump_json().encode()


@pytest.mark.parametrize("content", [None, b"", b'{"format": 1', b"\xff\xfe", b"[]", EMPTY_LAP])
@pytest.mark.parametrize(
    ("file_name", "expected_lap_counts"),
    [
        ("Ada/laps/00002.json", {"Ada": 2, "Bo": 3, "run": 3}),
        ("run/laps/00001.json", {"Ada": 3, "Bo": 3, "run": 2}),
        ("Ada/turn.json", {"Bo": 3, "run": 3}),
        ("Ada/settings.toml", {"Bo": 3, "run": 3}),
        ("run/summary.json", {"Ada": 3, "Bo": 3}),
    ],
)
def test_missing_or_invalid_file_excludes_only_its_lap_or_run(
    tmp_path, file_name, expected_lap_counts, content
):
    settings = SpeedSettings.model_validate({"run": {"track": "complex"}})
    for name in ("Ada", "Bo"):
        save_run(tmp_path / name, settings)
        (tmp_path / name / "turn.json").write_text(json.dumps({"format": 1, "name": name, "practice": False}))
    save_run(tmp_path / "run", settings)
    write_summary(tmp_path / "run", {"format": 1, "fault": ""})
    (tmp_path / file_name).unlink()
    if content is not None:
        (tmp_path / file_name).write_bytes(content)
    summary, page = build_comparison([tmp_path], settings=settings)
    assert {row.name: row.lap_count for row in summary.participants} == expected_lap_counts
    assert len(summary.notes) == page.count("is left out") == 1
