import pytest

from tests.replay.conftest import grader

__all__ = ["grader"]


class Checked:
    """What `regrade doctor --json` printed."""

    def __init__(self, done):
        self.text = done.out + done.err
        self.checks = {check["name"]: check for check in done.json["checks"]}
        self.failed = done.json["failed"]
        assert done.code == (1 if self.failed else 0)
        assert all(self.checks[name]["remedy"] for name in self.failed)

    def fails(self, name, found="", remedy=""):
        """Assert that this check alone failed, in these words."""
        assert self.failed == [name], self.text
        assert found in self.checks[name]["found"], self.text
        assert remedy in self.checks[name]["remedy"], self.text

    @property
    def statuses(self):
        return {name: check["status"] for name, check in self.checks.items()}


@pytest.fixture
def doctor(cli):
    return lambda *flags: Checked(cli("doctor", "--json", *flags))
