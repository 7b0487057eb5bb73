"""The embedded store when the machine lets it down."""

import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from regrade import wiring
from regrade.backends.embedded import store
from tests.support.toy import ToySettings, ToySuite, finish_run

STORE = Path(".regrade/regrade.sqlite")


@pytest.fixture
def run_id():
    runner = wiring.local()
    run = finish_run(runner, ToySuite(ToySettings(script=[("fail", 200)] * 20))).run
    runner.services.store.close()
    return run.id


def test_the_home_is_private_and_kept_out_of_git(run_id):
    assert stat.S_IMODE(STORE.parent.stat().st_mode) == 0o700
    assert (STORE.parent / ".gitignore").read_text() == "*\n"


def test_a_locked_store_is_named_and_nothing_is_green(cli, run_id, monkeypatch):
    monkeypatch.setattr(store, "BUSY_SECONDS", 0.05)
    with closing(sqlite3.connect(STORE, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        done = cli("demo")
    assert (done.code, done.report["verdict"]) == (3, "no_verdict")
    assert "regrade.sqlite: database is locked" in done.err
    assert [run["run_id"] for run in cli("runs", "--json").json] == [run_id]


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2 + 7], lambda b: b"not a database" * 99]
)
def test_a_damaged_store_is_named_and_left_as_it_is(cli, run_id, damage):
    STORE.write_bytes(damaged := damage(STORE.read_bytes()))
    done = cli("runs")
    assert (done.code, "regrade.sqlite" in done.err) == (3, True)
    assert STORE.read_bytes() == damaged


def test_a_store_from_a_newer_release_is_refused(cli, run_id):
    with closing(sqlite3.connect(STORE)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "newer regrade" in cli("runs").err


def test_deleting_a_run_leaves_none_of_its_text_on_disk(cli):
    run_id = cli("demo", "--json").json["run_id"]
    Path(".regrade/demo-history.jsonl").unlink()

    def holders():
        files = [path for path in Path(".regrade").rglob("*") if path.is_file()]
        return [
            path
            for path in files
            if b"0.13 V" in path.read_bytes() or b"0.12 V" in path.read_bytes()
        ]

    assert holders()
    assert cli("runs", "--delete", run_id).code == 0
    assert holders() == []
    assert cli("runs", "--json").json == []
