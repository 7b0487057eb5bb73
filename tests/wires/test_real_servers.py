"""The habits of the Python base layer, shimmy and API Gateway, as their sources show them."""

import json

import pytest
from aiohttp import web

from regrade.engine.http import Response
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.wires import wire_for
from tests.replay.conftest import distinct, stored_outcomes, submission

MUED = ("--api_mode", "mued")
WORDS = "Unbalanced bracket in `x(`"
SILENT = "invalid response format"


def silent(payload):
    return web.Response(status=500, text=f"{SILENT}\n")


def marking(api_mode, status, body):
    wire = wire_for(ReplaySettings(eval_function_name="f", api_mode=api_mode))
    return wire.marking(Response(status, json.dumps(body).encode(), {}, 0))


def internal_error(message):
    return {"title": "Internal server error", "message": message, "code": "INTERNAL_ERROR"}


def test_only_mued_names_its_version_and_a_header_replaces_it(replay, grader):
    replay([submission()])
    replay([submission()], *MUED)
    replay([submission()], *MUED, "--header", "x-api-version: 0.2.0")
    sent = [each.headers.getall("X-Api-Version", None) for each in grader.requests]
    assert sent == [None, ["0.1.0"], ["0.2.0"]]


@pytest.mark.parametrize(
    ("api_mode", "status", "body"),
    [
        # The base layer: any exception, then an EvaluationException, then a refused request.
        ("legacy", 200, {"error": {"message": "An exception was raised.", "detail": WORDS}}),
        ("mued", 500, internal_error(WORDS)),
        ("legacy", 200, {"error": {"message": WORDS, "culprit": "user"}}),
        ("mued", 500, internal_error(json.dumps({"message": WORDS, "culprit": "user"}, indent=2))),
        ("mued", 500, internal_error(json.dumps({"message": "Unreadable", "detail": WORDS}))),
        ("legacy", 200, {"error": {"message": "Failed to validate", "detail": {"message": WORDS}}}),
        ("mued", 400, {"title": "Bad", "code": "VALIDATION_ERROR", "details": {"error": WORDS}}),
        # shimmy: a rejected submission, then any other exception.
        ("legacy", 422, {"error": {"message": WORDS}}),
        ("mued", 422, {"error": {"message": WORDS}}),
        (
            "legacy",
            500,
            {"error": {"message": f"error sending data: error sending rpc request: {WORDS}"}},
        ),
    ],
)
def test_one_exception_reads_the_same_everywhere(api_mode, status, body):
    assert marking(api_mode, status, body).error_text == WORDS


def test_exceptions_that_share_only_their_data_differ():
    def on_both_wires(message):
        error = {"message": message, "detail": {"line": 1}}
        legacy = marking("legacy", 200, {"error": error})
        assert legacy.agrees_with(marking("mued", 500, internal_error(json.dumps(error))))
        return legacy

    assert not on_both_wires("Unbalanced bracket").agrees_with(on_both_wires("Out of memory"))


def test_shimmys_plain_text_500_is_an_exception_that_no_other_excuses(replay, grader):
    grader.answer = silent
    rows = [submission(0), submission(1, "x(", grade=0, error={"message": WORDS})]
    outcomes = stored_outcomes(replay(rows, *MUED)).values()
    assert [(o.status, o.findings[0].type) for o in outcomes] == [
        ("failed", "Grader Exception")
    ] * 2


def test_a_few_such_500s_pass_where_production_had_them_and_are_counted(replay, grader):
    usual = grader.answer
    grader.answer = lambda payload: (silent if "x(" in str(payload) else usual)(payload)
    done = replay([*distinct(9), submission(9, "x(", grade=0, error={"message": SILENT})], *MUED)
    assert (done.code, done.report["excused"]) == (0, 1)
    assert "does not say which" in done.out


@pytest.mark.parametrize(
    "recorded", [{"grade": 0, "error": {"message": SILENT}}, {}, {"grade": None}]
)
@pytest.mark.parametrize("with_baseline", [False, True])
def test_a_run_of_nothing_but_such_500s_never_passes(
    replay, grader, serve, recorded, with_baseline
):
    grader.answer = silent
    baseline = ["--baseline_endpoint", serve(silent).url] if with_baseline else []
    done = replay([submission(n, f"x{n}", **recorded) for n in range(5)], *MUED, *baseline)
    assert done.code in (1, 3)


@pytest.mark.parametrize(
    "body", ['{"message": "Internal server error"}', '{"message":"Internal Server Error"}']
)
def test_a_gateways_500_for_a_throttled_call_is_retried(replay, grader, body):
    replies = iter([lambda _: web.Response(status=500, text=body), grader.answer])
    grader.answer = lambda payload: next(replies)(payload)
    assert (replay([submission()]).code, len(grader.bodies)) == (0, 2)


def test_auto_slows_down_for_a_gateway_that_throttles(replay, grader):
    usual, throttled = grader.answer, (500, {"message": "Internal server error"})
    grader.answer = lambda payload: throttled if grader.in_flight > 3 else usual(payload)
    grader.delay = 0.004
    done = replay(distinct(150), "--max_concurrency", "auto", "--max_retry_attempts", 0)
    assert (done.code, done.report["passed"]) == (0, 150)


@pytest.mark.parametrize("points", ["1e5000", "NaN", "1" + "0" * 400, "true", '"1"'])
def test_points_that_are_no_usable_number_are_malformed(points):
    wire = wire_for(ReplaySettings(eval_function_name="f", api_mode="mued"))
    reply = Response(200, f'[{{"awardedPoints": {points}}}]'.encode(), {}, 0)
    assert wire.marking(reply).kind == "malformed"
