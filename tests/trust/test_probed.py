"""Probes give a green only where they were held to something, and never carry students."""

import pytest

from regrade.referee import opinion
from tests.replay.conftest import distinct, submission
from tests.support.graders import following
from tests.trust.conftest import raising, saying

QUESTIONS = [{"answer": f"{n}*x + y"} for n in range(2, 7)]


@pytest.fixture
def probe(run, grader):
    grader.answer = following(lambda *sent: (bool(opinion(*sent).correct), ""))
    return lambda rows=QUESTIONS, **flags: run(rows, **{"probes": 50, "referee": "math", **flags})


def test_a_sound_grader_passes_though_it_raises_for_what_cannot_be_read(probe, grader, serve):
    def refusing_blanks(response, *rest):
        if not response.strip():
            raise ValueError("It is blank")
        return bool(opinion(response, *rest).correct), ""

    grader.answer = following(refusing_blanks)
    assert probe().exit_code == 0
    assert probe(baseline_endpoint=serve(grader.answer).url).exit_code == 0


@pytest.mark.parametrize("verdict", [True, False])
def test_a_grader_that_always_says_the_same_fails(probe, grader, verdict):
    grader.answer = saying(lambda _: verdict)
    assert probe().exit_code == 1


def test_a_grader_that_crashes_on_every_wrong_response_has_no_verdict(probe, grader):
    def crashing(*sent):
        if not opinion(*sent).correct:
            raise KeyError("feedback")
        return True, ""

    grader.answer = following(crashing)
    done = probe()
    assert (done.exit_code, "5 of 5 questions" in done.reason) == (3, True)


@pytest.mark.parametrize("candidate", [raising("401"), saying(lambda _: False)])
def test_a_baseline_that_only_raises_checks_no_question(probe, grader, serve, candidate):
    grader.answer = candidate
    assert probe(baseline_endpoint=serve(raising("401")).url).exit_code == 3


@pytest.mark.parametrize("with_history", [False, True])
def test_probes_that_the_baseline_did_not_answer_are_counted_and_bounded(
    probe, grader, serve, with_history
):
    rows = [submission(n, each["answer"], **each) for n, each in enumerate(QUESTIONS)]
    answers_history = grader.answer
    baseline = serve(lambda p: answers_history(p) if p["response"] == p["answer"] else (403, {}))
    done = probe(rows if with_history else QUESTIONS, baseline_endpoint=baseline.url)
    assert (done.exit_code, "the baseline gave no answer to" in done.reason) == (3, True)


def test_with_no_baseline_and_no_referee_probes_alone_give_no_verdict(probe, grader):
    assert (probe(referee="none").exit_code, grader.bodies) == (3, [])


def test_probes_that_pass_do_not_lift_students_over_the_threshold(probe):
    done = probe([submission(9, "2*x", "x"), *distinct(1)], pass_threshold=80, probes=20)
    assert (done.pass_rate > 80, done.exit_code) == (True, 1)


def test_probes_do_not_dilute_students_excuses(probe):
    done = probe([submission(9, "2*x", "x", None), *distinct(1)], probes=20)
    assert (done.exit_code, "1 of 2 records were excused" in done.reason) == (3, True)
