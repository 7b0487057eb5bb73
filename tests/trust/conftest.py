from pathlib import Path

import pytest

import regrade
from tests.replay.conftest import grader, replay, write_history
from tests.support.graders import following

__all__ = ["grader", "replay"]


def saying(verdict):
    """A grader whose verdict is `verdict(response)`, with no feedback."""
    return following(lambda response, *_: (verdict(response), ""))


def raising(message):
    return lambda _: (200, {"error": {"message": message}})


def awarding(points):
    """A muEd grader that gives `points(response)`."""
    return lambda sent: (200, [{"awardedPoints": points(sent["submission"]["content"]["value"])}])


def everything_on_disk():
    return b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.fixture
def run(grader):
    """Replays rows against `grader` through `regrade.run`."""

    def replayed(rows, **flags):
        usual = {"eval_function_name": "f", "sql_limit": "all", "seed": 0.5, "referee": "none"}
        source = {"from_file": write_history(rows)}
        return regrade.run("replay", **{"endpoint": grader.url, **usual, **source, **flags})

    return replayed
