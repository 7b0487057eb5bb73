"""A large history's first requests leave while the rest of it is still being read."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import regrade
from regrade import wiring
from regrade.errors import RegradeError
from regrade.suites.replay import sample
from regrade.suites.replay.sources import database
from tests.replay.conftest import stored_outcomes
from tests.support.graders import following

FUNCTION = "compareExpressions"
RUN = ("run", "--eval_function_name", FUNCTION, "--sql_limit", "all", "--seed", 0.5, "--no_recheck")
NEVER_SAMPLES = """
import sys, time
from regrade.cli.main import main
from regrade.suites.replay import sample
from regrade.suites.replay.sources import database
database.LARGE_TABLE_ROWS, sample.FEWEST_LEAD_REQUESTS = 0, 1
database.DatabaseHistory.submissions = lambda self: time.sleep(600)
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def small_history(postgres):
    return postgres.history(1000)


@pytest.fixture
def history(postgres, small_history, monkeypatch):
    name = postgres.create(small_history)
    monkeypatch.setenv("DATABASE_URL", postgres.url(name))
    return name


@pytest.fixture
def without_lead(history, cli, grader):
    """The outcomes and the requests of a run that read its whole sample first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "LARGE_TABLE_ROWS", 2000)
        done = cli(*RUN, "--endpoint", grader.url)
    assert stored_run(done).lead is None
    bodies, grader.bodies = sorted(grader.bodies), []
    return statuses(done), bodies


@pytest.fixture
def before_the_rest(history, monkeypatch):
    """Makes the history count as large. Takes what to do before the rest of it is read."""
    monkeypatch.setattr(database, "LARGE_TABLE_ROWS", 0)
    monkeypatch.setattr(sample, "FEWEST_LEAD_REQUESTS", 1)
    submissions = database.DatabaseHistory.submissions

    def do(action):
        def held(self):
            action()
            return submissions(self)

        monkeypatch.setattr(database.DatabaseHistory, "submissions", held)

    return do


def statuses(done):
    return {name: record.status for name, record in stored_outcomes(done).items()}


def stored_run(done):
    return wiring.local().services.store.run(done.report["run_id"])


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def lead_is_committed():
    store = wiring.local().services.store
    run = next(store.runs(), None)
    return run and not run.plan and run.lead and store.progress(run.id).tally.jobs == run.lead.jobs


def kill_in_lead(grader, how=signal.SIGKILL):
    flags = ("--endpoint", grader.url, "--max_error_threshold", "1.0")
    command = [sys.executable, "-c", NEVER_SAMPLES, *map(str, RUN), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            wait_for(lead_is_committed)
            process.send_signal(how)
            assert b"Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()


def test_the_lead_is_stored_before_the_rest_is_read_and_changes_no_outcome(
    before_the_rest, without_lead, cli, grader
):
    before_the_rest(lambda: wait_for(lead_is_committed))
    done = cli(*RUN, "--endpoint", grader.url)
    assert (done.code, done.report["sampled"]) == (0, len(without_lead[0]))
    assert (statuses(done), sorted(grader.bodies)) == without_lead
    assert grader.most_in_flight <= 5


def test_the_database_does_not_wait_for_the_grader(before_the_rest, cli, grader):
    answer = grader.answer

    def once_planned(payload):
        wait_for(lambda: next(store.runs()).plan)
        return answer(payload)

    store, grader.answer = wiring.local().services.store, once_planned
    done = cli(*RUN, "--endpoint", grader.url)
    assert (done.code, bool(stored_run(done).lead)) == (0, True)


@pytest.mark.parametrize(
    ("change", "added"),
    [
        ("""UPDATE "ResponseArea" SET "gradeParams" = '{"edited": true}'""", 0),
        (
            'CREATE TEMP TABLE copy AS SELECT * FROM "Submission";'
            ' UPDATE copy SET id = gen_random_uuid(); INSERT INTO "Submission" SELECT * FROM copy',
            1,
        ),
    ],
)
def test_each_record_counts_once_though_history_changes_after_the_lead(
    before_the_rest, without_lead, postgres, history, cli, grader, change, added
):
    before_the_rest(lambda: postgres.sql(history, change))
    done = cli(*RUN, "--endpoint", grader.url)
    ids = [record.id for record in regrade.open_run(done.report["run_id"]).records]
    assert len(ids) == len(set(ids)) == done.report["passed"] == len(without_lead[0]) * (1 + added)


def test_a_lead_that_passes_is_no_verdict_if_the_rest_cannot_be_read(before_the_rest, cli, grader):
    def break_down():
        wait_for(lead_is_committed)
        raise RegradeError("Cannot read the database.")

    before_the_rest(break_down)
    done = cli(*RUN, "--endpoint", grader.url)
    assert (done.code, done.report["reason"]) == (3, "Cannot read the database.")
    assert (done.report["passed"], stored_outcomes(done)) == (0, {})


def test_a_lead_that_stops_the_run_is_reported_as_a_part_of_the_whole(
    before_the_rest, without_lead, cli, grader
):
    store = wiring.local().services.store
    before_the_rest(lambda: wait_for(lambda: next(store.runs()).stop))
    grader.answer = following(lambda *_: 1 / 0)
    done = cli(*RUN, "--endpoint", grader.url, "--max_error_threshold", 5)
    assert (done.code, done.report["sampled"]) == (1, len(without_lead[0]))
    assert done.report["not_run"] > 200


def test_a_share_as_threshold_is_of_the_whole_sample(before_the_rest, without_lead, cli, grader):
    before_the_rest(lambda: wait_for(lead_is_committed))
    grader.answer = following(lambda *_: 1 / 0)
    report = cli(*RUN, "--endpoint", grader.url, "--max_error_threshold", 0.5).report
    assert report["failed"] >= len(without_lead[0]) / 2
    assert report["not_run"]


def test_the_lead_obeys_exclusions_and_acceptances(before_the_rest, without_lead, cli, grader):
    healthy, grader.answer = grader.answer, following(lambda *_: (True, ""))
    red = cli(*RUN, "--endpoint", grader.url, "--max_error_threshold", "1.0", "--referee", "none")
    outcomes = statuses(red)
    failed = [name for name, status in outcomes.items() if status == "failed"]
    regrade.accept(FUNCTION, run_id=red.report["run_id"], ids=failed, reason="All are right.")
    regrade.exclude(FUNCTION, ids=list(outcomes.keys() - failed))
    grader.answer = healthy
    done = cli(*RUN, "--endpoint", grader.url, "--max_error_threshold", "1.0")
    assert stored_run(done).lead
    assert statuses(done) == dict.fromkeys(failed, "failed")


def test_an_interrupted_run_stores_nothing_afterwards(before_the_rest, cli, grader):
    ended, threads = threading.Event(), []

    def interrupt():
        threads.append(threading.current_thread())
        wait_for(lead_is_committed)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ended.wait(60)

    before_the_rest(interrupt)
    done = cli(*RUN, "--endpoint", grader.url)
    ended.set()
    threads[0].join(60)
    assert (done.code, stored_run(done).plan) == (3, None)
    saved = Path(".regrade", stored_run(done).folder, "sample")
    assert [path.name for path in saved.iterdir()] == ["lead.jsonl"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_killed_in_its_lead_resumes_exactly(before_the_rest, without_lead, cli, grader, how):
    kill_in_lead(grader, how)
    lead, healthy = list(grader.bodies), grader.answer

    grader.answer = following(lambda *_: 1 / 0)
    assert "the target now differs" in cli("resume", "--endpoint", grader.url).err

    grader.answer, grader.bodies = healthy, []
    done = cli("resume", "--endpoint", grader.url)
    assert (done.code, statuses(done)) == (0, without_lead[0])
    rechecked = set(lead).intersection(grader.bodies)
    assert len(rechecked) <= 20 < len(lead)
    assert sorted(lead + [body for body in grader.bodies if body not in lead]) == without_lead[1]


def test_a_lead_does_not_outlive_its_history(before_the_rest, postgres, history, cli, grader):
    kill_in_lead(grader)
    postgres.sql(history, 'TRUNCATE "Submission"')
    done = cli("resume", "--endpoint", grader.url)
    assert (done.code, done.report["sampled"]) == (3, 0)


def test_a_lead_is_held_to_what_was_accepted_before_it_resumed(before_the_rest, cli, grader):
    healthy, grader.answer = grader.answer, following(lambda *_: (True, ""))
    red = cli(*RUN, "--endpoint", grader.url, "--max_error_threshold", "1.0")
    failed = {name for name, status in statuses(red).items() if status == "failed"}
    grader.answer, red_id = healthy, red.report["run_id"]
    kill_in_lead(grader)
    regrade.accept(FUNCTION, run_id=red_id, ids=failed)
    done = cli("resume", "--endpoint", grader.url)
    assert {name for name, status in statuses(done).items() if status == "failed"} == failed


def test_a_fault_in_reading_the_rest_is_told_though_the_lead_stopped(before_the_rest, cli, grader):
    def break_down():
        wait_for(lambda: next(store.runs()).stop)
        raise RegradeError("Cannot read the database.")

    store, grader.answer = wiring.local().services.store, lambda _: (404, {})
    before_the_rest(break_down)
    done = cli(*RUN, "--endpoint", grader.url, "--max_error_threshold", 5)
    assert (done.code, done.report["reason"]) == (3, "Cannot read the database.")
