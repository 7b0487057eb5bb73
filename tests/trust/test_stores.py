"""A grader that lost an accepted fix never passes, whichever store is chosen or down."""

import pytest

import regrade
from tests.replay.conftest import submission
from tests.rig import servers
from tests.rig.firestore import FakeFirestore
from tests.trust.conftest import saying

ROWS = [submission(0, "y", grade=0)]
FIXED, AS_RECORDED = saying(lambda _: True), saying(lambda _: False)


@pytest.fixture
def firestore(monkeypatch):
    """It is running, but not chosen until `GCP_PROJECT_ID` is set."""
    with FakeFirestore() as fake:
        for name, value in servers.environment(firestore=fake.address).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("GCP_PROJECT_ID", raising=False)
        yield fake


@pytest.fixture
def accept_fix(run, grader):
    def accept():
        grader.answer = FIXED
        regrade.accept("f", run_id=run(ROWS).run_id, ids="s0")

    return accept


def test_a_local_acceptance_holds_once_firestore_is_chosen(
    firestore, accept_fix, run, grader, monkeypatch
):
    accept_fix()
    monkeypatch.setenv("GCP_PROJECT_ID", "rig")
    assert run(ROWS).exit_code == 0
    grader.answer = AS_RECORDED
    assert run(ROWS).exit_code == 1


def test_an_acceptance_in_firestore_is_missed_aloud(
    firestore, accept_fix, run, grader, monkeypatch
):
    monkeypatch.setenv("GCP_PROJECT_ID", "rig")
    accept_fix()
    grader.answer = AS_RECORDED
    with firestore.outage("PERMISSION_DENIED"):
        fresh = run(ROWS, home="fresh")
    assert (fresh.exit_code, fresh.passed, "could not be read" in fresh.reason) == (3, 1, True)
    assert run(ROWS, stay_local=True).exit_code == 1
    grader.answer = FIXED
    assert run(ROWS, stay_local=True).exit_code == 3


def test_a_kept_copy_of_a_revoked_acceptance_gives_no_green(
    firestore, accept_fix, run, monkeypatch
):
    monkeypatch.setenv("GCP_PROJECT_ID", "rig")
    accept_fix()
    assert run(ROWS, home="colleague").exit_code == 0
    regrade.revoke("f", ids="s0")
    with firestore.outage("PERMISSION_DENIED"):
        assert run(ROWS, home="colleague").exit_code == 3
    assert run(ROWS, home="colleague").exit_code == 1
