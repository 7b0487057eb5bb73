"""Set-ups on one machine, whole and broken."""

import json
import os
import shutil
import sys
import uuid
from pathlib import Path

import pytest
from aiohttp import web

import regrade
from tests.replay.conftest import distinct, submission, write_history
from tests.rig import servers
from tests.rig.firestore import FakeFirestore
from tests.rig.firestore.indexes import Indexes
from tests.support.postgres import closed_port

FUNCTION = "compareExpressions"
RIGHT = "def mark(response, answer, params): return {'is_correct': response == answer}"
MUED_SERVER = """
import http.server, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if self.path == "/evaluate" else 404)
        self.end_headers()
        self.wfile.write(b'[{"awardedPoints": 1}]')

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


@pytest.fixture
def from_file(doctor, grader):
    write_history(distinct(5))
    usual = ["--eval_function_name", "f", "--from_file", "history.jsonl", "--endpoint", grader.url]
    return lambda *flags: doctor(*usual, *flags)


@pytest.fixture
def from_database(doctor, grader, postgres, history_db):
    """Checks a copy of the history, as a role that may only read, after some SQL."""

    def check(*changes, flags=()):
        name, role = postgres.create(history_db), f"r{uuid.uuid4().hex[:8]}"
        grant = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}"
        for statement in ("CREATE ROLE {role} LOGIN", grant, *changes):
            postgres.sql(name, statement.format(role=role))
        os.environ["DATABASE_URL"] = postgres.url(name).replace("postgres@", f"{role}:pa55word@")
        checked = doctor("--eval_function_name", FUNCTION, "--endpoint", grader.url, *flags)
        assert "pa55word" not in checked.text
        return checked

    return check


def test_a_whole_set_up_passes_and_is_left_as_it_was(from_database, grader, serve):
    baseline = serve(grader.answer)
    checked = from_database(flags=["--baseline_endpoint", baseline.url])
    passed = ["settings", "database", "tables", "rights", "history", "grader", "baseline"]
    assert {checked.statuses[name] for name in passed} == {"passed"}
    assert (checked.failed, checked.statuses["firestore"]) == ([], "skipped")
    assert "legacy" in checked.checks["grader"]["found"]
    assert (len(grader.bodies), len(baseline.bodies), list(Path().iterdir())) == (3, 3, [])


def test_it_reads_regrade_toml_and_leaves_earlier_results_alone(cli, grader):
    write_history(distinct(2))
    Path("regrade.toml").write_text(
        f'eval_function_name = "f"\nfrom_file = "history.jsonl"\nendpoint = "{grader.url}"\n'
        'api_mode = "mued"\nreport_dir = "out"\n'
    )
    assert cli("run").code == 0
    before = {path: path.read_bytes() for path in Path().rglob("*.json")}
    done = cli("doctor")
    assert (done.code, "muEd" in done.out, done.out.endswith("No check failed.\n")) == (
        0,
        True,
        True,
    )
    assert regrade.doctor() and regrade.doctor(from_file="absent.csv").failed == ["history"]
    assert {path: path.read_bytes() for path in Path().rglob("*.json")} == before
    assert len(regrade.runs()) == 1


def test_a_mistake_in_regrade_toml(from_file):
    Path("regrade.toml").write_text("sql_limt = 5")
    from_file().fails("settings", "did you mean sql_limit")


def test_with_no_grader_the_history_is_still_checked(doctor):
    checked = doctor("--eval_function_name", "f", "--from_file", write_history(distinct(1)))
    checked.fails("settings", "--endpoint")
    assert (checked.statuses["history"], checked.statuses["grader"]) == ("passed", "skipped")


@pytest.mark.parametrize(
    ("change", "name", "found", "remedy"),
    [
        ("ALTER ROLE {role} NOLOGIN", "database", "not permitted to log in", "DATABASE_URL"),
        ('DROP TABLE "InputSymbol" CASCADE', "tables", "no table InputSymbol", "--query_file"),
        ("REVOKE USAGE ON SCHEMA public FROM PUBLIC", "tables", "no table", "USAGE"),
        (
            'ALTER TABLE "Submission" RENAME grade TO g',
            "tables",
            "Submission.grade",
            "--query_file",
        ),
        ('REVOKE ALL ON "Part" FROM {role}', "rights", '"Part"', 'GRANT SELECT ON "Part" TO r'),
        ('ALTER TABLE "Submission" ENABLE ROW LEVEL SECURITY', "history", "No sub", "row-level"),
        ("UPDATE \"EvaluationFunction\" SET name = name || '2'", "history", "did you mean", "name"),
    ],
)
def test_a_broken_database(from_database, change, name, found, remedy):
    from_database(change).fails(name, found, remedy)


def test_a_role_that_may_write_is_only_a_warning(from_database):
    checked = from_database('GRANT DELETE ON "Submission" TO {role}')
    assert (checked.failed, checked.statuses["rights"]) == ([], "warning")


def test_a_database_that_is_down_does_not_hide_the_grader(doctor, grader, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://u:pa55word@127.0.0.1:{closed_port()}/history")
    checked = doctor("--eval_function_name", "f", "--endpoint", grader.url)
    checked.fails("database", "127.0.0.1", "port")
    assert (checked.statuses["grader"], "pa55word" in checked.text) == ("passed", False)


def test_a_query_is_tried_in_place_of_the_tables(from_database):
    Path("own.sql").write_text("SELECT 1 AS id, 'x' AS response, 'x' AS answer, nothing AS grade")
    checked = from_database('DROP TABLE "Part" CASCADE', flags=["--query_file", "own.sql"])
    checked.fails("history", "nothing", "--query_file")


@pytest.mark.parametrize(
    ("rows", "found"),
    [([{"id": 1, "said": "x"}], "no column"), ([submission(grade=None)], "cannot be judged")],
)
def test_a_history_file_that_cannot_be_replayed(from_file, rows, found):
    write_history(rows)
    from_file().fails("history", found)


def test_a_baseline_that_is_down(from_file):
    checked = from_file("--baseline_endpoint", f"http://127.0.0.1:{closed_port()}/a-private-path")
    checked.fails("baseline", "Cannot reach", "--baseline_endpoint")
    assert "private" not in checked.text


@pytest.mark.parametrize(
    ("reply", "found", "remedy"),
    [
        (lambda: (404, {}), "404", "path"),
        (lambda: (502, {}), "502", "logs"),
        (lambda: web.Response(status=301), "301", "final URL"),
        (lambda: web.Response(text="<h1>Sign in</h1>"), "Sign in", "not a page"),
        (lambda: (200, {"score": 1}), "is_correct", "[wire]"),
        (lambda: (200, {"error": {"message": "No module named sympy"}}), "sympy", "logs"),
    ],
)
def test_a_grader_that_gives_no_mark(from_file, grader, reply, found, remedy):
    grader.answer = lambda _: reply()
    from_file().fails("grader", found, remedy)


def test_a_grader_that_never_answers_is_asked_once(from_file, grader):
    grader.delay = 5
    from_file("--timeout", 0.05, "--max_retry_attempts", 0).fails("grader", "0.05 s", "--timeout")
    assert len(grader.bodies) == 1


def test_a_refused_key_is_not_shown(from_file, grader):
    grader.answer = lambda _: (401, {"said": "Bad key an-outdated-key at /a-private-path"})
    secrets = ["--endpoint", f"{grader.url}/a-private-path", "--header", "api-key: an-outdated-key"]
    checked = from_file(*secrets)
    checked.fails("grader", "401", "--header")
    assert "outdated" not in checked.text and "private" not in checked.text


@pytest.mark.parametrize(
    ("asked", "key", "spoken"), [("legacy", "submission", "mued"), ("mued", "response", "legacy")]
)
def test_a_grader_that_speaks_the_other_format(from_file, grader, asked, key, spoken):
    usual = grader.answer
    grader.answer = lambda payload: usual(payload) if key in payload else (403, {})
    from_file("--api_mode", asked).fails("grader", "it speaks", f"--api_mode {spoken}")


def test_changed_marks_are_for_a_run_to_find(from_file, grader):
    grader.answer = lambda _: (200, {"result": {"is_correct": False}})
    assert from_file().failed == []


def test_a_grader_at_a_url_needs_no_sandbox(from_file, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    checked = from_file()
    assert (checked.failed, checked.statuses["sandbox"]) == ([], "skipped")


@pytest.fixture
def checkout(doctor):
    """Checks a grader that is run from this folder."""

    def check(spec, code, *flags):
        Path("grader.py").write_text(code)
        source = ["--eval_function_name", "f", "--from_file", write_history(distinct(3))]
        return doctor(*source, "--grader", spec, "--python", sys.executable, *flags)

    return check


def test_a_function_is_asked_in_its_sandbox(checkout):
    checked = checkout("python:grader.py:mark", RIGHT)
    assert (checked.failed, checked.statuses["sandbox"]) == ([], "passed")
    assert "python:grader.py:mark marked 3 of 3" in checked.checks["grader"]["found"]
    assert not Path(".regrade").exists()


def test_a_function_that_cannot_be_imported(checkout):
    checkout("python:grader.py:mark", "import simpy").fails("grader", "simpy", "--python")


def test_a_function_with_no_sandbox_to_run_in(checkout, monkeypatch):
    Path("bin").mkdir()
    Path("bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    checkout("python:grader.py:mark", RIGHT).fails("sandbox", "not installed", "bubblewrap")
    assert checkout("python:grader.py:mark", RIGHT, "--no_sandbox").failed == []


def test_a_served_grader_that_speaks_the_other_format(checkout):
    checkout("serve:python grader.py", MUED_SERVER).fails("grader", "muEd", "--api_mode mued")


def use_firestore(address):
    os.environ.update(servers.environment(firestore=address), GCP_PROJECT_ID="p")


def test_firestore_is_tried_without_a_write(from_file):
    with FakeFirestore() as firestore:
        use_firestore(firestore.address)
        assert from_file().statuses["firestore"] == "passed"
        assert firestore.billed()["writes"] == 0


@pytest.mark.parametrize(
    ("code", "methods", "found", "remedy"),
    [
        ("UNAVAILABLE", (), "Cannot read", "reaches Firestore"),
        ("NOT_FOUND", (), "Cannot read", "FIRESTORE_DATABASE"),
        ("UNAUTHENTICATED", (), "Cannot read", "GOOGLE_CREDENTIALS_JSON"),
        ("PERMISSION_DENIED", ["Commit"], "Cannot write", "roles/datastore.user"),
    ],
)
def test_a_firestore_that_refuses(from_file, code, methods, found, remedy):
    with FakeFirestore() as firestore, firestore.outage(code, methods=methods):
        use_firestore(firestore.address)
        from_file().fails("firestore", found, remedy)


def test_a_firestore_without_the_index(from_file):
    with FakeFirestore(Indexes()) as firestore:
        use_firestore(firestore.address)
        from_file().fails("firestore", "Cannot list runs", "firestore.indexes.json")


def test_a_damaged_key_is_not_shown(from_file):
    use_firestore(None)
    os.environ["GOOGLE_CREDENTIALS_JSON"] = json.dumps({"private_key": "key-material"})[:-1]
    del os.environ["GCP_PROJECT_ID"]
    checked = from_file()
    checked.fails("settings", "GOOGLE_CREDENTIALS_JSON")
    assert "key-material" not in checked.text
