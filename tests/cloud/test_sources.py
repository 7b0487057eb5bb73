"""Probes and odd rows, in a cloud run."""

from tests.cloud.conftest import history, report_of
from tests.support.graders import following


def finished(system, body):
    run_id = system.post("/", body).json()["run_id"]
    return run_id, system.wait(run_id)


def test_probes_of_the_databases_questions_are_run_and_rerun(system, grader, serve):
    body = {
        "eval_function_name": "compareExpressions",
        "endpoint": grader.url,
        "baseline_endpoint": serve(following(lambda *_: (False, ""))).url,
    }
    run_id, state = finished(system, {**body, "sql_limit": 1, "probes": 6, "seed": 0.5})
    failed = report_of(system, run_id)["probes"]["failed"]
    assert (state["verdict"], state["sampled"], failed > 0) == ("failed", 7, True)
    again, _ = finished(system, {**body, "rerun": run_id})
    assert report_of(system, again)["probes"]["failed"] == failed


def test_an_odd_row_gets_its_own_outcome(system, request_for):
    odd = "(CASE i WHEN 1 THEN '[1e5000]' ELSE i::text END)"
    for kind, status in (("json", "failed"), ("jsonb", "errored")):
        query = history(4, wrong=1, response=f"{odd}::{kind}")
        _, state = finished(system, request_for(query=query))
        assert (state["progress"][status], state["progress"]["passed"]) == (1, 3)
