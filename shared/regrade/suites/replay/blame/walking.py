"""Starts the steps of a history, asks them, and counts what that costs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from regrade.engine.http import Http
from regrade.errors import TargetError
from regrade.reports.console import counted
from regrade.suites.replay.blame.history import History
from regrade.suites.replay.blame.result import Culprit
from regrade.suites.replay.blame.search import Search
from regrade.suites.replay.graders.base import Grader, GraderReply
from regrade.suites.replay.graders.checkout import DoesNotStart
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request

log = logging.getLogger("regrade")


class Walk:
    def __init__(self, history: History, http: Http) -> None:
        self.history, self._http = history, http
        self.calls = self.starts = 0
        self.broken: dict[int, str] = {}
        """Why each step that does not start does not."""

    def search(self) -> Search:
        """Begin a search that steps over whatever any search has found broken."""
        return Search(self.history.last, self.broken, self.history.undoing)

    def step_over(self, step: int, error: DoesNotStart) -> None:
        """Note a step that does not start. Without the candidate nothing can be said."""
        if step == self.history.last:
            raise error
        self.broken[step] = str(error)[:300]

    def forgive_broken(self) -> bool:
        """Let broken steps try the other interpreter, if there are two. Says whether any may."""
        if not (self.broken and self.history.settings.baseline_python):
            return False
        self.history.with_candidates_python.update(self.broken)
        self.broken.clear()
        return True

    @asynccontextmanager
    async def open(self, step: int, fresh: bool = False) -> AsyncIterator[Grader]:
        self.starts += 1
        async with self.history.open(step, self._http, fresh) as grader:
            yield grader

    async def ask(self, grader: Grader, request: Request) -> GraderReply:
        """Ask once. Where there is no answer, the marking is a malformed one."""
        try:
            reply = await grader.ask(request)
        except TargetError as error:
            self.calls += 1
            return GraderReply(Marking.malformed(error.kind, str(error)))
        # A cached reply has no time.
        if reply.ms is not None:
            self.calls += 1
        return reply

    async def markings(self, step: int, requests: Iterable[Request]) -> dict[Request, Marking]:
        """Start a step, and ask it each distinct request once."""
        distinct = dict.fromkeys(requests)
        if not distinct:
            return {}
        log.info("Asking %s about %s.", self.history.name(step), counted(len(distinct), "request"))
        waiting, found = iter(distinct), {}

        async def lane(grader: Grader) -> None:
            for request in waiting:
                found[request] = (await self.ask(grader, request)).marking

        async with self.open(step) as grader, asyncio.TaskGroup() as lanes:
            for _ in range(self.history.settings.lanes):
                lanes.create_task(lane(grader))
        return found

    def culprit(self, low: int, high: int) -> Culprit:
        """What to blame for a change that `low` lacks and `high` has."""
        for step in self.history.steps[low + 1 : high + 1]:
            if step.not_a_commit:
                return Culprit(unexplained=step.not_a_commit)
        caveat, first, unclear = "", self.history.name(low + 1), high - low - 1
        if unclear == 1:
            caveat = f"It may instead be {first}, just before, which does not start or crashes."
        elif unclear:
            caveat = (
                f"It may instead be one of the {unclear:,} commits before, from {first} on,"
                " which do not start or crash."
            )
        return Culprit(
            self.history.origin(high, caveat), before=str(self.history.steps[low].commit)
        )
