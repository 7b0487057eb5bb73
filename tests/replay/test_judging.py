"""Every kind of reply, over HTTP, and the one outcome that it must get."""

import json

import pytest
from aiohttp import web

from regrade.suites.replay.answers import Answer, Exchange, from_error_status, from_mued, same_grade
from regrade.suites.replay.judge import Expected, acceptance_of, judge, original_grade
from tests.replay.conftest import distinct, stored_outcomes, submission
from tests.support.graders import following, history_rule

MUED = ("--api_mode", "mued")
FAILED_ORIGINALLY = {"grade": 0, "error": {"message": "Unreadable", "detail": "at `x(`"}}


@pytest.fixture
def judged(replay, grader):
    """The status and finding types of one submission, given the grader's status and body."""

    def run(status, body, *flags, **recorded):
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        grader.answer = lambda _: web.Response(status=status, body=raw)
        done = replay([submission(**recorded)], *flags)
        outcome = stored_outcomes(done)["s0"]
        assert (done.code == 0) == (outcome.status == "passed")
        return outcome.status, *(finding.type for finding in outcome.findings)

    return run


@pytest.mark.parametrize(
    "body",
    [
        {},
        None,
        [],
        "fine",
        {"result": "true"},
        {"result": {}},
        {"result": {"is_correct": None}},
        {"result": {"is_correct": 0}},
        {"result": {"is_correct": "false"}},
        {"error": "broken"},
        {"error": {}},
        {"error": {"message": None}},
        {"error": {"message": "both"}, "result": {"is_correct": False}},
        {"errorMessage": "Task timed out", "errorType": "Sandbox.Timedout"},
    ],
    ids=json.dumps,
)
def test_a_malformed_reply_never_passes(judged, body):
    assert judged(200, body, **FAILED_ORIGINALLY) == ("failed", "Missing API Field")


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"\xff\xfe\xfd", b"[" * 200 + b"]" * 200, b"[" * 10**6]
)
def test_a_reply_that_is_not_json_is_errored(judged, body):
    assert judged(200, body, **FAILED_ORIGINALLY) == ("errored", "JSON Decode Error")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, b"Internal Server Error"),
        (500, {"message": "Internal server error"}),
        (500, {"error": "Internal Server Error"}),
        (500, ["title"]),
        (401, b"no key"),
        (400, {"error": {"message": "unknown command"}}),
        (400, {"title": "Bad request"}),
        (404, {"title": "Not found", "code": "VALIDATION_ERROR"}),
        (424, {"error": {"message": "worker timeout", "retryable": True}}),
        (501, {"title": "Not implemented", "code": "NOT_IMPLEMENTED"}),
        (201, {"result": {"is_correct": False}}),
    ],
)
def test_a_servers_failure_is_not_the_graders_exception(judged, status, body):
    assert judged(status, body, **FAILED_ORIGINALLY) == ("errored", "HTTP Error")


@pytest.mark.parametrize("status", [400, 422])
def test_a_refused_request_is_an_exception_as_it_is_in_legacy_mode(judged, status):
    body = {"title": "Invalid", "code": "VALIDATION_ERROR"}
    assert judged(status, body, *MUED) == ("failed", "Grader Exception")


@pytest.mark.parametrize("server", ["base", "shimmy"])
@pytest.mark.parametrize("mode", ["legacy", "mued"])
def test_the_same_behaviour_gets_the_same_outcome_everywhere(replay, grader, mode, server):
    def rule(response, answer, params):
        if response == "crash(":
            raise ModuleNotFoundError("No module named 'sympy'")
        return history_rule(response, answer, params)

    grader.answer = following(rule, server)
    rows = [
        submission(0),
        submission(1, "y"),
        submission(2, "x(", **FAILED_ORIGINALLY),
        submission(3, "x(", grade=0),
        submission(4, "crash(", **FAILED_ORIGINALLY),
        submission(5, "y", **FAILED_ORIGINALLY),
        submission(6, "x", **FAILED_ORIGINALLY),
        submission(7, feedback="Well done."),
        submission(8, "y", feedback="Well done."),
        submission(9, "x(", **{**FAILED_ORIGINALLY, "grade": 1}),
        submission(10, "crash(", grade=0, error={"message": "!", "detail": "No module named 'a'"}),
    ]
    outcomes = stored_outcomes(replay(rows, "--api_mode", mode))
    assert {k: (o.status, *(f.type for f in o.findings)) for k, o in outcomes.items()} == {
        "s0": ("passed",),
        "s1": ("failed", "**Grade Mismatch**"),
        "s2": ("passed", "Parsing Error"),
        "s3": ("failed", "Grader Exception"),
        "s4": ("failed", "Grader Exception"),
        "s5": ("passed",),
        "s6": ("failed", "**Grade Mismatch**"),
        "s7": ("passed", "Feedback Mismatch"),
        "s8": ("failed", "**Grade Mismatch**", "Feedback Mismatch"),
        "s9": ("failed", "Grader Exception"),
        "s10": ("passed", "Parsing Error"),
    }
    assert outcomes["s1"].findings[0].message == "Recorded as correct, now incorrect."
    assert outcomes["s2"].findings[0].details["historical_error_detail"] == "at `x(`"


def points(*each):
    return [{"awardedPoints": value} for value in each]


@pytest.mark.parametrize(
    ("grade", "body", "expected"),
    [
        (1, [{"message": "A comment first."}, *points(1)], ("passed",)),
        (1, points(0.25, None, 0.75), ("passed",)),
        (0.3, points(0.1, 0.2), ("passed",)),
        (0.5, points(0.5), ("passed",)),
        (0.5, points(0.500001), ("failed", "**Grade Mismatch**")),
        (0.51, points(1), ("failed", "**Grade Mismatch**")),
        (1, points(1, -1), ("failed", "**Grade Mismatch**")),
        (1, points(1, 1), ("failed", "**Grade Mismatch**")),
        (0, [{"message": "No points."}], ("failed", "Unexpected awardedPoints")),
        (0, points(0, float("nan")), ("failed", "Unexpected awardedPoints")),
        (0, [], ("failed", "Empty muEd Response")),
        (1, {"awardedPoints": 1}, ("failed", "Malformed muEd Response")),
        (1, points(True), ("failed", "Malformed muEd Response")),
        (1, points("1"), ("failed", "Malformed muEd Response")),
        (1, [*points(1), "and"], ("failed", "Malformed muEd Response")),
    ],
)
def test_mued_points_are_summed_and_compared_exactly(judged, grade, body, expected):
    assert judged(200, body, *MUED, grade=grade) == expected


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([{"message": "One."}, {"message": ""}, {"message": "Two."}], ("passed",)),
        ([{"message": None}], ("passed",)),
        ([{"message": ""}], ("passed", "Feedback Mismatch")),
    ],
)
def test_mued_feedback_is_the_items_messages(judged, items, expected):
    assert judged(200, [*items, *points(1)], *MUED, feedback="One.\nTwo.") == expected


@pytest.mark.parametrize("grade", [0.4, 0.5, 0.51, -1, 2])
def test_a_partial_mark_is_not_rounded_to_true_or_false(replay, grade):
    done = replay([submission(0, grade=grade), submission(1)])
    assert "partial mark" in stored_outcomes(done)["s0"].reason
    assert (done.code, done.report["skipped"], done.report["denominator"]) == (0, 1, 1)


def test_only_a_changed_verdict_is_asked_again_and_a_flaky_one_still_fails(replay, grader):
    verdicts = {"x0": iter([False, True]), "x1": iter([False, False]), "x2": iter([True])}
    grader.answer = following(lambda response, *_: (next(verdicts[response]), ""))
    done = replay(distinct(3))
    outcomes = {k: (o.status, *o.labels) for k, o in stored_outcomes(done).items()}
    assert outcomes == {"s0": ("failed", "flaky"), "s1": ("failed",), "s2": ("passed",)}
    assert len(grader.bodies) == 5


def test_no_recheck_asks_once(replay, grader):
    assert replay([submission(grade=0)], "--no_recheck").code == 1
    assert len(grader.bodies) == 1


def test_a_change_that_production_shares_is_stale_history(replay, grader, serve):
    grader.answer = following(lambda response, *_: (response == "x3", ""))
    replies = {"x0": (200, {"result": {"is_correct": False}}), "x2": (503, {})}
    production = serve(
        lambda p: replies.get(p["response"], (200, {"result": {"is_correct": True}}))
    )
    done = replay(
        distinct(4), "--baseline_endpoint", production.url, "--header", "api-key: staging"
    )
    outcomes = {k: (o.status, *o.labels) for k, o in stored_outcomes(done).items()}
    assert outcomes == {
        "s0": ("passed", "stale"),
        "s1": ("failed",),
        "s2": ("failed",),
        "s3": ("passed",),
    }
    assert {payload["response"] for payload in production.payloads} == {"x0", "x1", "x2"}
    assert not any("api-key" in request.headers for request in production.requests)
    assert "1 failed with no usable answer from the baseline" in done.out


@pytest.mark.parametrize(("graded", "code"), [((), 3), (("x0",), 0)])
def test_two_graders_that_refuse_everything_have_checked_nothing(
    replay, grader, serve, graded, code
):
    def rule(response, *_):
        if response not in graded:
            raise ValueError("The request has the wrong shape.")
        return False, ""

    grader.answer = following(rule)
    done = replay(distinct(3), "--baseline_endpoint", serve(following(rule)).url, "--sql_limit", 3)
    assert (done.code, done.report["counts"]) == (code, {"stale": 3})
    assert ("rules out" in done.out) == (code == 0)


def test_the_endpoint_cannot_be_its_own_baseline(replay, grader):
    done = replay([submission(grade=0)], "--baseline_endpoint", grader.url + "/")
    assert (done.code, "would excuse every change" in done.err) == (2, True)


RIGHT, WRONG = Answer("verdict", 1.0, True), Answer("verdict", 0.0, True)
RAISES = Answer("exception", message="Raised.", detail="one thing")
RAISES_ANOTHER = Answer("exception", message="Raised.", detail="another")
BROKEN = Answer("exception", message="Raised.", detail="No module named sympy")
GARBLED = Answer("malformed", problem="Missing API Field")


def accepted(answer, recorded):
    return Expected(recorded, accepted=acceptance_of(answer))


@pytest.mark.parametrize(
    ("expected", "exchange", "outcome"),
    [
        (Expected(1), Exchange(RAISES, baseline=RAISES), ("passed", "stale")),
        (Expected(1), Exchange(WRONG, baseline=WRONG), ("passed", "stale")),
        (Expected(1), Exchange(RAISES, baseline=RAISES_ANOTHER), ("failed",)),
        (Expected(1), Exchange(RAISES, baseline=WRONG), ("failed",)),
        (Expected(1), Exchange(BROKEN, baseline=BROKEN), ("failed",)),
        (Expected(1), Exchange(WRONG, baseline=RAISES), ("failed",)),
        (Expected(1), Exchange(GARBLED, baseline=GARBLED), ("failed",)),
        (Expected(1), Exchange(WRONG, again=RIGHT, baseline=WRONG), ("failed", "flaky")),
        (Expected(1), Exchange(WRONG, again=RAISES), ("failed", "flaky")),
        (Expected(1), Exchange(RAISES, again=RAISES_ANOTHER), ("failed",)),
        (Expected(0), Exchange(WRONG, again=RIGHT, baseline=WRONG), ("passed",)),
        (accepted(RIGHT, 0), Exchange(RIGHT), ("passed", "accepted")),
        (accepted(RIGHT, 0), Exchange(WRONG, baseline=WRONG), ("failed", "accepted")),
        (accepted(RIGHT, 0), Exchange(WRONG, again=RIGHT), ("failed", "accepted", "flaky")),
        (accepted(RAISES, 1), Exchange(RAISES), ("passed", "accepted")),
        (accepted(RAISES, 0), Exchange(WRONG), ("failed", "accepted")),
    ],
)
def test_second_opinions_and_acceptances(expected, exchange, outcome):
    judgement = judge(expected, exchange)
    assert (judgement.status, *judgement.labels) == outcome


@pytest.mark.parametrize(("said", "kept"), [(None, None), ("Good.", "Good."), (["a"], '["a"]')])
def test_an_acceptance_keeps_the_new_feedback(said, kept):
    entry = acceptance_of(Answer("verdict", 1.0, feedback=said))
    assert entry == {"grade": 1, "feedback": kept, "error": None}


def test_the_original_grade_is_true_or_false_unless_it_is_partial():
    assert json.dumps([original_grade(each) for each in (0.0, 1.0, 0.5, 2.0)]) == (
        "[false, true, 0.5, 2.0]"
    )


@pytest.mark.parametrize(
    ("body", "message", "detail", "text"),
    [
        ({"title": "Internal"}, "Internal", "", "Internal"),
        ({"title": "T", "message": "M", "details": {"at": 3}}, "M", {"at": 3}, '{"at": 3}'),
        ({"error": {"message": "M"}}, "M", "", "M"),
        ({"error": {"message": "M", "detail": "D"}}, "M", "D", "D"),
    ],
)
def test_an_exception_keeps_the_graders_words(body, message, detail, text):
    answer = from_error_status(500, body)
    assert (answer.message, answer.detail, answer.error_text) == (message, detail, text)


def test_the_bounds_on_points():
    assert same_grade(0, 1e-9)
    assert not same_grade(0, 2e-9)
    assert from_mued(points(1e15), lambda _: None).kind == "malformed"
    assert from_mued(points(10**400), lambda _: None).kind == "malformed"


@pytest.mark.parametrize(("grades", "code"), [((0, 1, 10, 10), 3), ((0, 1, 2, 0.5), 0)])
def test_skipping_every_full_mark_is_not_green(replay, grades, code):
    rows = [submission(n, f"x{n}", f"x{n}" if g else "y", g) for n, g in enumerate(grades)]
    done = replay(rows)
    assert (done.code, done.report["skipped"]) == (code, 2)
