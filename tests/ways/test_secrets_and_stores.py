"""What once depended on the way in: which server gets a secret, and which store gets a run."""

import json
from pathlib import Path

import pytest

import regrade
from regrade.suites.classroom.roster import Repository
from tests.classroom.conftest import shell, write
from tests.models.support import echo, write_rows
from tests.onehop.world import EDGE, holding, pinned
from tests.support.graders import following
from tests.ways.conftest import Interrupt, fixed, run_pytest, words


@pytest.mark.parametrize("more", [[], ["--allow_new_endpoint"]], ids=["plain", "new endpoint"])
def test_a_resumed_model_run_ignores_the_graders_variables(cli, serve, grader, monkeypatch, more):
    model = serve(echo)
    monkeypatch.setenv("OPENAI_API_KEY", "the-models-key")
    flags = {"dataset": write_rows([("a", "a")]), "sut": "openai:m", "base_url": model.url}
    run_id = regrade.run("models", **flags, watcher=Interrupt()).run_id
    monkeypatch.setenv("REGRADE_ENDPOINT", grader.url)
    monkeypatch.setenv("REGRADE_HEADERS", "Authorization: the-graders-key\nApi-Key: another")

    assert cli("resume", run_id, "--base_url", model.url, *more).code == 0

    [headers] = [request.headers for request in model.requests]
    assert (headers["Authorization"], "Api-Key" in headers) == ("Bearer the-models-key", False)
    assert grader.requests == []


def test_the_graders_endpoint_never_stands_in_for_the_models(cli, serve, grader, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-models-key")
    flags = {"dataset": write_rows([("a", "a")]), "sut": "openai:m", "base_url": serve(echo).url}
    run_id = regrade.run("models", **flags, watcher=Interrupt()).run_id
    monkeypatch.setenv("REGRADE_ENDPOINT", grader.url)
    assert cli("resume", run_id).code == 2
    assert cli("resume", run_id, "--allow_new_endpoint").code == 3
    assert grader.requests == []


def test_a_resumed_class_stays_on_the_machine_and_has_no_gate(course, cli, sandbox, firestore):
    course.set_tests(shell("cat answer", "4", name="sum"))
    course.student("ann", {"answer": "5"})
    course.student("bo", {"answer": "6"})
    course.save_config()
    run_id = regrade.run("classroom", project="lab", watcher=Interrupt()).run_id
    Path("regrade.toml").write_text('[classroom]\nreport_dir = "copied"')

    done = cli("resume", run_id)

    assert (done.code, course.scores()) == (0, {"ann": 0, "bo": 0})
    assert done.report["verdict"] != "passed"
    assert "PASSED" not in done.out
    assert (firestore.billed()["writes"], Path("copied").exists()) == (0, False)


def test_python_refuses_a_baseline_that_is_the_target(replay, grader):
    with pytest.raises(regrade.UsageError, match="baseline_endpoint: it is the endpoint"):
        regrade.run("replay", **replay, baseline_endpoint=grader.url)
    assert (grader.bodies, regrade.runs()) == ([], [])


def test_a_deletion_is_reported_as_json(cli, replay):
    run_id = regrade.run("replay", **replay).run_id
    done = cli("runs", "--delete", run_id, "--json")
    assert (done.code, done.json["deleted"], regrade.runs()) == (0, [run_id], [])


READERS = [
    "runs",
    "runs --delete nothing",
    "analyze",
    "analyze --run_id nothing",
    "compare one other",
    "accept list --eval_function_name f",
    "accept --eval_function_name f --ids s1",
    "exclusions list --eval_function_name f",
    "resume",
    "resume --retry_errors",
]


@pytest.mark.parametrize("store", ["sqlite", "firestore"])
def test_a_command_that_finds_nothing_to_read_makes_no_store(cli, request, store):
    if store == "firestore":
        request.getfixturevalue("firestore")
    for command in READERS:
        done = cli(*command.split())
        assert done.code == 0 or "There is no" in done.err, command
        assert not Path(".regrade").exists(), command


def test_a_home_that_cannot_be_read_is_not_taken_for_an_empty_one(cli, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("REGRADE_HOME", "file")
    done = cli("runs")
    assert (done.code, "as REGRADE_HOME" in done.err) == (3, True)


def test_pytest_runs_here_and_leaves_the_projects_reports_alone(replay, grader):
    Path("regrade.toml").write_text('cloud = "http://127.0.0.1:9"\nreport_dir = "out"')
    grader.answer = following(fixed)
    code = f"""
        import pytest

        @pytest.mark.replay(**{replay})
        def test_mark(replay_row_pointwise):
            assert replay_row_pointwise.passed

        @pytest.mark.evaluation([{{"prompt": "Yes?"}}], {{"sut": "demo_yes_no"}})
        def test_model(evaluation_row_pointwise):
            assert evaluation_row_pointwise.completion_response
    """
    with Path("regrade.toml").open("a") as file:
        file.write('\n[models]\ncloud = "http://127.0.0.1:9"')
    assert run_pytest(code)[:2] == (1, {"passed": 3, "failed": 1})
    assert not Path("out").exists()


def test_a_class_is_retried_only_for_those_not_graded(course, cli, sandbox):
    course.set_tests(shell("cat answer", "4", name="sum"))
    ann, bo = course.student("ann", {"answer": "5"}), course.student("bo")
    failed_clone = Repository("lab", "bo", "").failed_clone(course.folder)
    write(failed_clone.parent, {failed_clone.name: ""})
    course.grade("class")
    assert course.scores() == {"ann": 0, "bo": None}

    write(ann, {"answer": "4"})
    write(bo, {"answer": "4"})
    done = cli("resume", "--retry_errors")

    assert (done.code, done.report["errored"], course.scores()) == (0, 0, {"ann": 0, "bo": 1})
    assert "PASSED" not in done.out


def test_one_hop_queries_are_retried_only_where_they_errored(direct, cli, world):
    edges = [EDGE, {**EDGE, "subject_id": "CHEBI:1"}]
    answer = holding(edges)

    def refusing(query):
        return 503 if pinned(query)[1] == "CHEBI:1" else answer(query)

    flags = words({"teststyle": "by_subject", "max_retry_attempts": 0})
    first = direct(*flags, edges=edges, answer=refusing).report
    assert (first["passed"], first["errored"]) == (1, 1)
    url = world.service("kp1", answer)
    world.asked.clear()

    done = cli("resume", "--retry_errors", "--url", url)

    assert (done.code, done.report["passed"], done.report["sampled"]) == (0, 2, 2)
    assert [pinned(query)[1] for query in world.asked["/kp1/query"]] == ["CHEBI:1"]
    summary = Path("test_results", done.report["run_id"], "KP/kp1/resource_summary.json")
    tested = json.loads(summary.read_text())["test_edges"].values()
    assert [edge["results"]["by_subject"]["outcome"] for edge in tested] == ["passed"] * 2
