from pathlib import Path

from roundsman.inventory.planning.unreached_regions import UnreachedRegion
from roundsman.inventory.recording.summary import DriveSummary, RunResult
from roundsman.inventory.stock.summary import StockSummary
from roundsman.inventory.verdict import Problem, ProblemCode

SUMMARY = DriveSummary(
    seconds=12.5,
    stop_reason="complete",
    unreached=[UnreachedRegion("opening", 1.0, 2.0, 0.5)],
    problems=[],
    frame="odom",
    rejected_read_count=2,
    has_returned=True,
)


def test_drive_summary_serializes_to_the_stored_keys():
    assert SUMMARY.serialize(distance=4.2) == {
        "metres": 4.2,
        "seconds": 12.5,
        "stop_reason": "complete",
        "fault": "",
        "refused_reads": 2,
        "returned": True,
        "frame": "odom",
        "policy_seconds": 0.0,
        "position_std": 0.0,
        "unread_estimate": None,
        "unreached": [{"kind": "opening", "x": 1.0, "y": 2.0, "length": 0.5}],
        "valid": True,
        "problems": [],
    }


def test_stock_verdict_replaces_run_verdict_in_result():
    problem = Problem(code=ProblemCode.NO_TAGS, message="No tags were read.")
    stock = StockSummary(
        valid=False, problems=[problem], tags=0, reads=0, products=0, undecoded=0, placed=0, columns=[]
    )
    result = RunResult(SUMMARY, 4.2, stock, Path("run"), Path("run/report.html"), Path("run/stock.html"))
    values = result.serialize()
    assert (values["valid"], values["problems"][0]["code"]) == (False, "no_tags")
    assert (values["format"], values["tags_read"], values["folder"]) == (1, 0, "run")
