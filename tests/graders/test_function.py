"""A Python function as the grader."""

import socket
import subprocess
import sys

import pytest

import regrade
from tests.graders.conftest import EQUAL, SPEC, rows, statuses

RETURNS = """
class Result:
    is_correct = True
    def to_dict(self):
        return {"is_correct": True, "feedback": "well done", "response_latex": "x"}

def grade(response, answer, params):
    kinds = {"dict": {"is_correct": True}, "bool": True, "number": 0.5, "result": Result()}
    return {**kinds, "nan": float("nan"), "none": None}[response]
"""
UNRULY = """
import os, signal, sys, time

def late(*_):
    raise TimeoutError("too slow")

def grade(response, answer, params):
    if response == "print":
        print("{}\\n" * 100_000)
        os.write(1, b"{}\\n")
        assert sys.stdin.read() == ""
    if response == "hang":
        time.sleep(600)
    if response == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if response == "exit":
        sys.exit(0)
    if response == "hog":
        held = b"x" * 300_000_000
        time.sleep(600)
    if response == "alarm":
        signal.signal(signal.SIGALRM, late)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            time.sleep(600)
        except TimeoutError:
            pass
    if response == "not json":
        return {"is_correct": True, "tags": {1}}
    return True
"""


def test_takes_a_dict_a_boolean_a_number_or_a_result(repo, run):
    repo.write({"grader.py": RETURNS})
    history = rows("dict", "bool", "result", "number", "nan", "none", grade=1)
    history[3]["grade"] = 0.5
    assert [status for _, status in sorted(statuses(run(history)).items())] == [
        *["passed"] * 4,
        *["failed"] * 2,
    ]


@pytest.mark.parametrize("no_sandbox", [False, True])
def test_an_unruly_call_costs_only_its_own_request(repo, run, no_sandbox):
    repo.write({"grader.py": UNRULY})
    fine, bad = ["print", "alarm", "a", "b", "c"], ["hang", "crash", "exit", "hog", "not json"]
    result = run(rows(*fine, *bad, grade=1), timeout=2, grader_memory_mb=128, no_sandbox=no_sandbox)
    assert [status for _, status in sorted(statuses(result).items())] == [
        *["passed"] * 5,
        *["errored"] * 5,
    ]
    said = {each.id: each.findings[0].message for each in result.records if each.findings}
    assert "within 2 s" in said["s5"]
    assert "128 MB" in said["s8"]
    assert not result


@pytest.mark.parametrize(
    ("spec", "files"),
    [
        (
            "python:app/main.py:grade",
            {"__init__.py": "", "app/__init__.py": "", "app/main.py": "from .ast import grade"},
        ),
        ("python:app/main.py:grade", {"app/main.py": "from .ast import grade"}),
        ("python:app/in/main.py:grade", {"app/in/main.py": "from ..ast import grade"}),
        ("python:main.py:grade", {"main.py": "from .app.ast import grade"}),
        ("python:pkg:grade", {"src/pkg/__init__.py": "from pkg.x import *", "src/pkg/x.py": EQUAL}),
        ("python:a/my-grader.py:grade", {"a/my-grader.py": "from x import *", "a/x.py": EQUAL}),
        ("python:later.py:grade", {"later.py": "async " + EQUAL}),
    ],
)
def test_layouts(repo, run, spec, files):
    repo.write({"app/ast.py": EQUAL, **files})
    assert run(rows("x", grade=1), spec)


def test_a_grader_needs_no_git(run, tmp_path):
    (tmp_path / "grader.py").write_text(EQUAL)
    assert run(rows("x", grade=1))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent", "No module named 'absent' (grader.py line 1)"),
        ("def grade(:", "SyntaxError"),
        ("grade = 3", "grade is not a function"),
        ("", "no attribute 'grade'"),
        ("import os; os._exit(7)", "ended with status 7"),
    ],
)
def test_a_grader_that_cannot_start_is_one_error(repo, run, source, cause):
    repo.write({"grader.py": source})
    result = run(rows("a", "b", grade=0))
    assert (result.exit_code, result.errored, result.not_run) == (3, 0, 2)
    assert cause in str(result)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"grader": "python:absent.py:grade"}, "there is no file"),
        ({"grader": "python:grader.py"}, "expected python:FILE.py:NAME"),
        ({"grader": "serve: "}, "expected serve:COMMAND"),
        ({"python": "./absent"}, "there is no program"),
        ({"grader_file": ["/"]}, "not a file or folder inside"),
        ({"grader_variable": ["REGRADE_UNSET"]}, "is not set"),
        ({"checkout": {}}, "no such setting"),
    ],
)
def test_bad_flags(repo, run, flags, cause):
    repo.write({"grader.py": EQUAL})
    with pytest.raises(regrade.UsageError, match=cause):
        run(rows("x", grade=1), **flags)


def test_the_sandbox_shows_the_code_and_nothing_else(repo, run, tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "secret")
    monkeypatch.setenv("MODEL_KEY", "given")
    repo.commit({".env": "A=1", "table.txt": "data"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        repo.write(
            {
                "grader.py": f"""
                import os, socket
                def grade(response, answer, params):
                    try:
                        return bool(eval(response))
                    except OSError:
                        return False
                port, outside = {listener.getsockname()[1]}, {str(tmp_path)!r}
                """
            }
        )
        connect = "socket.create_connection(('127.0.0.1', port))"
        allowed = ["open('table.txt').read()", "open('/tmp/a', 'w')", "os.environ['MODEL_KEY']"]
        refused = [
            "open('.env')",
            "open('new', 'w')",
            "open(outside + '/history.jsonl')",
            "open(outside + '/repo/.env')",
            "os.environ.get('DB_PASSWORD')",
            connect,
        ]
        history = rows(*allowed, *refused, grade=0)
        for row in history[: len(allowed)]:
            row["grade"] = 1
        assert run(history, grader_variable=["MODEL_KEY"])
        assert run(rows(connect, grade=1), grader_network=True)


def test_without_a_sandbox_it_refuses(repo, run, monkeypatch):
    repo.write({"grader.py": EQUAL})
    monkeypatch.setattr("regrade.host.sandbox.ISOLATION", ("--no-such-option",))
    with pytest.raises(regrade.UsageError, match="--no_sandbox"):
        run(rows("x", grade=1))
    assert run(rows("x", grade=1), no_sandbox=True)


def test_an_editable_install_does_not_lead_the_baseline_to_the_working_tree(repo, run, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (next((tmp_path / "env/lib").iterdir()) / "site-packages/a.pth").write_text(
        f"{repo.folder}/lib"
    )
    repo.commit({"grader.py": "from rules import grade", "lib/rules.py": EQUAL})
    repo.write({"lib/rules.py": EQUAL.replace("==", "!=")})
    for no_sandbox in (False, True):
        flags = {"python": tmp_path / "env/bin/python", "no_sandbox": no_sandbox}
        assert run(rows("x"), SPEC, baseline_ref="main", **flags).failed == 1
