"""The main job, on PostgreSQL and a real grader's recorded replies."""

import pytest

from tests.support.corpus import FUNCTION
from tests.support.graders import following, history_rule

WHOLE = ("--sql_limit", "all")
MODES = ("legacy", "mued")
FUNCTIONS = (
    "compareExpressions",
    "comparePhysicalQuantities",
    "isSimilar",
    "arrayEqual",
    "isExactEqual",
)


@pytest.fixture
def replay_corpus(cli, serve, corpus, corpus_url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", corpus_url)

    def run(version, *flags):
        url = serve(corpus.answers(version)).url
        return cli("run", "--endpoint", url, "--eval_function_name", FUNCTION, *flags)

    return run


@pytest.mark.parametrize("mode", MODES)
def test_the_real_upgrade_changes_105_verdicts(replay_corpus, mode):
    done = replay_corpus("new", *WHOLE, "--api_mode", mode)
    report = done.report
    assert (done.code, report["verdict"]) == (1, "failed")
    assert (report["failed"], report["passed"], report["errored"]) == (105, 1093, 0)
    assert report["number_of_parsing_warnings"] == 2
    assert report["pass_rate"] == 91.23
    assert "91.23% (1,093 of 1,198)" in done.out


@pytest.mark.parametrize("mode", MODES)
def test_the_old_grader_passes_its_own_history(replay_corpus, mode):
    done = replay_corpus("old", *WHOLE, "--api_mode", mode)
    assert (done.code, done.report["passed"], done.report["pass_rate"]) == (0, 1198, 100)
    assert done.report["number_of_feedback_warnings"] == 0


def test_an_early_stop_fails_and_resumes_to_the_whole_total(replay_corpus, cli, serve, corpus):
    stopped = replay_corpus("new", "--sql_limit", "all", "--max_error_threshold", 50)
    assert (stopped.code, stopped.report["complete"]) == (1, False)
    assert 50 <= stopped.report["failed"] < 60
    assert "regrade resume" in stopped.out
    moved = serve(corpus.answers("new")).url
    done = cli("resume", "--endpoint", moved, "--allow_new_endpoint")
    assert (done.code, done.report["failed"], done.report["passed"]) == (1, 105, 1093)
    assert done.report["caveats"] == ["The endpoint changed when this run was resumed."]


@pytest.fixture(scope="session")
def databases(postgres, history_db):
    return {"jsonb": history_db, "text": postgres.history(5000, "text")}


@pytest.mark.parametrize(
    ("json_type", "mode", "server"), [("jsonb", "legacy", "base"), ("text", "mued", "shimmy")]
)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_function_passes_against_its_rule(
    cli, serve, postgres, databases, monkeypatch, function, json_type, mode, server
):
    monkeypatch.setenv("DATABASE_URL", postgres.url(databases[json_type]))
    url = serve(following(history_rule, server)).url
    done = cli(
        "run", "--endpoint", url, "--eval_function_name", function, "--api_mode", mode, *WHOLE
    )
    [[eligible]] = postgres.sql(databases[json_type], ELIGIBLE, name=function)
    assert eligible > 100
    assert (done.code, done.report["passed"], done.report["sampled"]) == (0, eligible, eligible)
    assert done.report["number_of_feedback_warnings"] == 0


ELIGIBLE = """
SELECT count(*) FROM "Submission" s
JOIN "ResponseArea" a ON a.id = s."responseAreaId"
JOIN "EvaluationFunction" f ON f.id = a."evaluationFunctionId" AND f.name = :name
JOIN "Part" p ON p.id = a."partId"
JOIN "Question" q ON q."publishedVersionId" = p."questionVersionId"
WHERE s."createdAt" >= make_date(extract(year FROM now())::int - 1, 6, 1)"""
