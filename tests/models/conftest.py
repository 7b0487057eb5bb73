import sys

import pytest

from regrade.suites.models import chat, registry
from tests.models.support import echo, write_rows


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch, tmp_path):
    """Each test's plugins are its own, and no default address leaves this machine."""
    monkeypatch.setattr(chat, "OPENAI_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    for each in (registry.TESTS, registry.SUTS, registry.ANNOTATORS):
        monkeypatch.setattr(each, "_registered", {})
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        if (getattr(sys.modules[name], "__file__", None) or "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def evaluate(cli, serve):
    """Runs rows against a server, and returns the command's end and the server."""

    def run(rows, *flags, answer=echo, server=None):
        server = server or serve(answer)
        dataset = rows if isinstance(rows, str) else write_rows(rows)
        suts = () if "--sut" in flags else ("--sut", "openai:m")
        return cli("eval", "--dataset", dataset, *suts, "--base_url", server.url, *flags), server

    return run
