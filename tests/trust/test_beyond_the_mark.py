"""`--fail_on` fails for what it names, and gives no green where that could not be compared."""

from itertools import count

import pytest

import regrade
from tests.replay.conftest import distinct, submission


def replying(**fields):
    """A grader that says true, with these fields. One that is a function is called."""

    def answer(_):
        given = {name: each() if callable(each) else each for name, each in fields.items()}
        return 200, {"result": {"is_correct": True, **given}}

    return answer


def ticking():
    return count().__next__


@pytest.mark.parametrize("aspect", ["feedback", "fields"])
def test_what_was_never_recorded_cannot_gate_without_a_baseline(run, grader, serve, aspect):
    grader.answer = replying()
    with pytest.raises(regrade.UsageError, match=f"no recorded {aspect}.*name a baseline"):
        run(distinct(5), fail_on=[aspect])
    assert not grader.bodies
    baseline = serve(replying(feedback="Good.", tags=["a"])).url
    assert run(distinct(5), fail_on=[aspect], baseline_endpoint=baseline).failed == 5


def test_feedback_that_few_rows_recorded_is_too_little_to_gate_on(run, grader):
    grader.answer = replying(feedback="Good.")
    rows = [submission(9, feedback="Good."), *distinct(5)]
    assert run(rows).exit_code == 0
    done = run(rows, fail_on=["feedback"])
    assert (done.exit_code, done.report["excused"]) == (3, 5)


def test_rows_without_feedback_excuse_nothing_while_the_grader_gives_none(run, grader):
    sound = replying()
    grader.answer = lambda p: replying(feedback="Good.")(p) if p["response"] == "x" else sound(p)
    done = run([submission(9, feedback="Good."), *distinct(5)], fail_on=["feedback"])
    assert (done.exit_code, done.report["excused"]) == (0, 0)


@pytest.mark.parametrize(
    ("fields", "code"),
    [({"tags": [], "latex": "x"}, 0), ({"tags": []}, 1), ({"tags": [], "tex": "y"}, 1), ({}, 1)],
)
def test_a_field_that_an_accepted_reply_had_may_not_vanish(run, grader, fields, code):
    rows = [submission(grade=0)]
    grader.answer = replying(tags=[], latex="x")
    run(rows)
    regrade.accept("f", ids="s0")
    grader.answer = replying(**fields)
    assert run(rows, fail_on=["fields"]).exit_code == code


def test_a_field_that_varies_in_both_versions_is_set_aside_and_hides_no_other(run, grader, serve):
    baseline = serve(replying(took=count(1000).__next__, latex="x")).url
    flags = {"fail_on": ["fields"], "baseline_endpoint": baseline}
    grader.answer = replying(took=ticking(), latex="x")
    done = run(distinct(8), **flags)
    assert (done.exit_code, done.report["noisy_fields"]) == (0, ["took"])
    grader.answer = replying(took=ticking(), latex="y")
    assert run(distinct(8), **flags).failed == 8


def test_a_field_that_has_begun_to_vary_is_a_change(run, grader, serve):
    grader.answer = replying(latex=ticking())
    baseline = serve(replying(latex="x")).url
    assert run(distinct(8), fail_on=["fields"], baseline_endpoint=baseline).failed == 8


def test_latency_cannot_gate_on_too_few_timings(run, grader, serve):
    done = run(distinct(1), fail_on=["latency"], baseline_endpoint=serve(grader.answer).url)
    assert (done.exit_code, "Too few requests were timed" in done.reason) == (3, True)


@pytest.mark.parametrize(
    ("fields", "code"), [({"tags": [], "latex": "x"}, 0), ({"tags": []}, 1), ({}, 3)]
)
def test_a_field_that_history_recorded_may_not_vanish(run, grader, fields, code):
    raw = {"result": {"is_correct": True, "tags": [], "latex": "x"}}
    grader.answer = replying(**fields)
    assert run([submission(raw_response=raw)], fail_on=["fields"]).exit_code == code


def test_another_mark_fails_though_it_was_seen_only_while_checking_a_field(run, grader, serve):
    grader.answer = replying(latex="y", is_correct=iter([True, False]).__next__)
    done = run(distinct(1), baseline_endpoint=serve(replying(latex="x")).url)
    assert [(each.status, *each.labels) for each in done.records] == [("failed", "flaky")]


def test_a_recorded_field_may_not_vanish_behind_a_new_one(run, grader):
    recorded = {"result": {"is_correct": True, "response_latex": "x", "matched_case": 1}}
    grader.answer = replying(latex="y", matched_case=1)
    assert run([submission(raw_response=recorded)], fail_on=["fields"]).exit_code == 1
