"""Refusals that need no server."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from regrade.app import deployed
from regrade.backends.embedded.store import SqliteStore
from regrade.engine.access import Endpoint
from regrade.errors import UsageError
from tests.cloud.simulation import Odds, World
from tests.support.toy import ToySettings, ToySuite, start_run

HOSTS = {"grader.invalid": ["key"], "other.invalid": []}


def resolve(url, suite=ToySuite):
    given = {"target": Endpoint(url, {"api-key": "secret:key"})}
    settings = SimpleNamespace(allowed_hosts=HOSTS)
    deployment = SimpleNamespace(settings=settings, read_secret={"key": "value"}.get)
    return deployed._access(deployment, suite(ToySettings()), given)


def test_a_secret_goes_only_to_its_own_host_and_only_over_tls():
    assert resolve("https://GRADER.invalid/x")["target"].headers == {"api-key": "value"}
    for url, why in [
        ("http://grader.invalid/", "only over https"),
        ("https://other.invalid/", "not listed for other.invalid"),
        ("https://grader.invalid@other.invalid/", "not listed for other.invalid"),
        ("https://grader.invalid.other.invalid/", "allowlist"),
    ]:
        with pytest.raises(UsageError, match=why):
            resolve(url)


@pytest.mark.parametrize(
    "completed",
    [
        Endpoint("https://grader.invalid/", {"api-key": "from the function's environment"}),
        Endpoint("https://other.invalid/", {"api-key": "value"}),
    ],
)
def test_a_suite_can_neither_add_a_key_nor_move_one(completed):
    class Helpful(ToySuite):
        def access(self, given):
            return {"target": completed}

    with pytest.raises(UsageError, match="only the headers that its caller names"):
        resolve("https://grader.invalid/", Helpful)


def test_the_worker_refuses_a_local_suite_even_if_start_did_not(monkeypatch):
    monkeypatch.setattr(ToySuite, "local_only", "it runs students' code")
    world = World(0, SqliteStore(Path("store")))
    world.odds = Odds()
    suite = ToySuite(ToySettings(script=[("pass", 1)]))
    world.invoke(lambda deployment: start_run(deployment.services, suite, "run", "api"))
    world.drain()
    closing = world.store.run("run").conclusion
    assert (closing.verdict, closing.not_run) == ("no_verdict", 1)
    assert "it runs students' code" in closing.reason
