import json
from pathlib import Path

import pytest

import regrade

FUNCTION = ("--eval_function_name", "compareExpressions")


def draw(**flags):
    return regrade.draw("replay", **{"eval_function_name": "compareExpressions", **flags})


def expectations(**flags):
    """What is known of each submission of the whole history, by id."""
    jobs = draw(sql_limit="all", **flags).jobs
    return {each: record.expected for job in jobs for record in job.records for each in record.ids}


@pytest.fixture
def template(history_db):
    return history_db


@pytest.fixture
def sql(postgres, template, monkeypatch):
    """A copy of the history as DATABASE_URL, and a way to run SQL on it."""
    name = postgres.create(template)
    monkeypatch.setenv("DATABASE_URL", postgres.url(name))

    def run(statement, **values):
        return postgres.sql(name, statement, **values)

    run.database = name
    yield run
    postgres.sql("postgres", f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def export(cli):
    def sample(*flags):
        done = cli("export", *FUNCTION, "--seed", "-1e-05", "--sql_limit", 200, *flags)
        assert done.code == 0, done.err
        rows = map(json.loads, Path("history.jsonl").read_text().splitlines())
        return {row["id"]: row for row in rows}

    return sample


@pytest.fixture
def query(cli, grader, sql):
    def run(text, *flags):
        Path("query.sql").write_text(text)
        return cli("run", "--endpoint", grader.url, *FUNCTION, "--query_file", "query.sql", *flags)

    return run


ONE_ROW = "SELECT 1 AS id, 'x' AS response, 'x' AS answer, true AS grade"
