"""A grader that is a Python function."""

import math
import re
from typing import Protocol

import msgspec

from regrade.engine.http import Response
from regrade.suites.replay.graders.base import RAN, GraderReply
from regrade.suites.replay.graders.http import KEPT_BODY_BYTES
from regrade.suites.replay.graders.memory import Memory
from regrade.suites.replay.graders.pool import Pool, WorkerReply
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request
from regrade.suites.replay.wires import Wire

# How graders say that a limit of their own ran out, which on a quieter machine it might not.
_RAN_OUT = re.compile(
    r"time.?out|timed.out|too long|time limit|out of (time|memory)", re.IGNORECASE
)


class Asked(Protocol):
    async def ask(self, request: Request) -> WorkerReply: ...


class FunctionGrader:
    def __init__(self, pool: Asked, wire: Wire) -> None:
        self._pool, self._wire = pool, wire
        self._reported: set[str] = set()

    async def ask(self, request: Request) -> GraderReply:
        reply = await self._pool.ask(request)
        marking = self._marking(reply)
        body = reply.body[:KEPT_BODY_BYTES] if marking.kind == "malformed" else ""
        first_run = {each for each in reply.ran if isinstance(each, str)} - self._reported
        self._reported |= first_run
        facets = {RAN: "\n".join(sorted(first_run))} if first_run else None
        return GraderReply(marking, reply.ms, body, facets)

    def _marking(self, reply: WorkerReply) -> Marking:
        marking = self._wire.marking(Response(reply.status, reply.body.encode(), {}, 0))
        if reply.points is None:
            return marking
        if not math.isfinite(reply.points):
            return Marking.malformed("Unexpected Mark", f"The function returned {reply.points}.")
        return msgspec.structs.replace(marking, points=reply.points, true_or_false=False)


class Cached:
    """A committed revision, which is asked only what it has not answered before."""

    def __init__(self, pool: Pool, memory: Memory, revision: str) -> None:
        self._pool, self._memory, self._revision = pool, memory, revision

    async def ask(self, request: Request) -> WorkerReply:
        kept = self._memory.reply(self._revision, request.key)
        if kept:
            return msgspec.msgpack.decode(kept, type=WorkerReply)
        reply = await self._pool.ask(request)
        if not reply.signalled and not _RAN_OUT.search(reply.body):
            lasting = WorkerReply(reply.status, reply.body, reply.points)
            self._memory.keep_reply(self._revision, request.key, msgspec.msgpack.encode(lasting))
        return reply


class Traced:
    """The candidate, which is always asked. The functions that each request runs are noted."""

    def __init__(self, pool: Pool, memory: Memory, grader: str) -> None:
        self._pool, self._memory, self._grader = pool, memory, grader

    async def ask(self, request: Request) -> WorkerReply:
        reply = await self._pool.ask(request)
        functions = (each for each in reply.ran if isinstance(each, int))
        self._memory.keep_calls(self._grader, request.key, functions)
        return reply
