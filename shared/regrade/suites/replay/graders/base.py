"""The interface of a grader."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from regrade.engine.http import Http
from regrade.suites.replay.graders.settings import GraderSettings
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request
from regrade.suites.replay.wires import Wire

RAN = "ran"
"""The facet that lists the changed statements which this request was the first to run."""


class GraderReply(NamedTuple):
    marking: Marking
    ms: float | None = None
    """The grader's own time, without waits and retries."""
    body: str = ""
    """The start of the reply, if it is malformed."""
    facets: dict[str, str] | None = None
    """What the candidate's result keeps about this call, even if it is a plain pass."""


class Grader(Protocol):
    async def ask(self, request: Request) -> GraderReply:
        """Mark one request. Raise `TargetError` if no answer can be had."""


@dataclass(frozen=True)
class Opening:
    """What a kind of grader is handed, to open one."""

    argument: str
    """What follows `KIND:` in `--grader`."""
    settings: GraderSettings
    wire: Wire
    http: Http


OpenGrader = Callable[[Opening], AbstractAsyncContextManager[Grader]]
"""What an entry point in `regrade.graders` names."""
