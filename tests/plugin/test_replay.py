import pytest

from tests.models.support import write_rows
from tests.support.graders import following

TESTS = """
import pytest

pytestmark = pytest.mark.replay("isEqual", from_file="history.jsonl", sql_limit="all")

def test_each(replay_row_pointwise):
    row = replay_row_pointwise
    assert row.input_data["answer"] == "1"
    assert row.passed == (row.grade == row.recorded_grade)
    assert row.passed, row.message

def test_all(replay_rows_batch):
    assert [row.submission_id for row in replay_rows_batch if not row.passed] == ["s3"]
    assert {row.feedback for row in replay_rows_batch} == {"noted"}
"""


def history(*marks):
    rows = [
        {"submission_id": f"s{n}", "response": response, "answer": "1", "grade": grade}
        for n, (response, grade) in enumerate(marks)
    ]
    write_rows(rows, "history.jsonl")


@pytest.fixture
def grader(serve, monkeypatch, pytester):
    started = serve(following(lambda response, answer, params: (response == answer, "noted")))
    monkeypatch.setenv("REGRADE_ENDPOINT", started.url)
    pytester.makepyfile(test_grader=TESTS)
    history(("1", 1), ("1", 1), ("2", 0), ("1.0", 1), ("1", 0.5))
    return started


@pytest.mark.parametrize("flags", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_both_modes_share_one_replay(run, grader, flags):
    result = run(*flags)
    result.assert_outcomes(passed=4, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["*test_each?isEqual-s3*", "*Recorded as correct, now incorrect*"])
    # Three distinct requests, and the changed verdict is asked again.
    assert len(grader.bodies) == 4


def test_only_selected_submissions_are_sent(run, grader):
    assert run("--collect-only", "-q").outlines[0].endswith("test_each[isEqual-s0]")
    assert grader.bodies == []
    run("-k", "s2").assert_outcomes(passed=1, deselected=5)
    assert [payload["response"] for payload in grader.payloads] == ["2"]


def test_a_silent_grader_is_an_error(run, grader):
    grader.answer = lambda payload: (404, {})
    run().assert_outcomes(errors=6)


@pytest.mark.parametrize("marks", [[], [("1", 0.5)]], ids=["empty", "all skipped"])
def test_a_session_that_checked_nothing_is_not_green(run, grader, marks):
    history(*marks)
    run("-k", "test_each").assert_outcomes(errors=1, deselected=len(marks))
