"""Cost follows the job, and one odd row costs only its own outcome."""

import tracemalloc
from pathlib import Path

import pytest

import regrade
from tests.replay.conftest import distinct, submission
from tests.support.graders import following
from tests.trust.conftest import raising

LONG = 200_000


def bytes_stored():
    return sum(path.stat().st_size for path in Path(".regrade").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "answer",
    [
        following(lambda *_: (True, "word " * (LONG // 5))),
        following(lambda *_: (False, "word " * (LONG // 5))),
        raising("word " * (LONG // 5)),
    ],
    ids=["other feedback", "other mark", "exception"],
)
def test_a_long_reply_is_kept_once_however_many_submissions_share_it(run, grader, answer):
    run(distinct(1))
    grader.answer = answer
    # Their areas differ, so they are not twins.
    rows = [submission(n, feedback="Good.", area=f"q{n}") for n in range(100)]
    tracemalloc.start()
    done = run(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done.passed + done.failed == 100
    assert max(peak, bytes_stored()) < 100 * LONG / 2


def test_long_changed_responses_are_judged_and_explained(run):
    rows = [submission(n, f"{n}" + "+x*(y-1)" * 34_000) for n in range(3)]
    done = run(rows, referee="math")
    assert (done.failed, done.report["causes"][0]["records"]) == (3, 3)
    assert regrade.analyze().csv_path.is_file()
