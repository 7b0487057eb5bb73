"""Work: replay a batch, commit its outcomes, and pass on what is left.

Delivery is at least once and counting exactly once. A run has one commit per `first`, and a batch
only ever starts at a planned cut or where a commit ended, so commits cannot overlap.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from regrade.engine.access import Access, Scrubber
from regrade.engine.http import Http
from regrade.engine.model import Commit, Result, Tally
from regrade.engine.pace import AdaptivePace, Pace
from regrade.engine.play import Player
from regrade.engine.run import Batch, Run, Stop
from regrade.engine.services import Services
from regrade.engine.start import stop
from regrade.errors import TargetError

MAX_COMMIT_BYTES = 1_000_000


@dataclass(frozen=True)
class Shift:
    """How a process takes part in a run."""

    commit_seconds: float
    """Begin no further job of a batch after this long."""
    deadline_seconds: float | None = None
    """Give up on the job in hand after this long."""
    all_lanes: bool = True
    """False if other processes work the other lanes."""


@dataclass
class Worker:
    services: Services
    shift: Shift
    player: Player
    seen: Tally
    """Every outcome known to this process, committed or not."""
    error_limit: int

    async def work(self, batch: Batch) -> None:
        """For a batch that `run_wanting` has just let through."""
        store, queue = self.services.store, self.services.queue
        done = store.committed(batch.run_id, batch.first)
        if done is None:
            done = await self._play_and_commit(batch)
        if too_many := self._too_many():
            stop(self.services, batch.run_id, Stop("error_threshold", too_many), batch.attempt)
        elif done < len(batch.jobs):
            queue.publish([replace(batch, first=batch.first + done, jobs=batch.jobs[done:])])
        elif store.progress(batch.run_id, batch.lane).tally.jobs >= batch.lane_jobs:
            queue.finished(batch.run_id)

    async def _play_and_commit(self, batch: Batch) -> int:
        results: list[Result] = []
        done = 0
        try:
            async with asyncio.timeout(self.shift.deadline_seconds):
                await self._play(batch, results)
        except TimeoutError:
            # A job that had the whole deadline to itself would never finish on a later try.
            if not results:
                late = TargetError("ConnectionError", "No answer within the worker's deadline.")
                results.append(self.player.give_up(batch.jobs[0], late)[0])
                self.seen.count(results[0])
        finally:
            # Also on Ctrl-C, so that resuming repeats only the requests that were in flight.
            if results:
                commit = Commit(batch.run_id, batch.first, batch.lane, results, Tally.of(results))
                done = self.services.store.commit(commit)
        return done

    async def _play(self, batch: Batch, results: list[Result]) -> None:
        until = time.monotonic() + self.shift.commit_seconds
        weight = 0
        for job in batch.jobs:
            if self._too_many():
                return
            result, size = await self.player.play(job)
            results.append(result)
            self.seen.count(result)
            weight += size
            if weight > MAX_COMMIT_BYTES or time.monotonic() >= until:
                return

    def _too_many(self) -> str:
        if max(self.seen.failed, self.seen.errored) < self.error_limit:
            return ""
        what = "failed" if self.seen.failed >= self.error_limit else "errored"
        return f"Stopped early at --max_error_threshold: {self.error_limit:,} records {what}."


def run_wanting(services: Services, batch: Batch) -> Run | None:
    """The batch's run, unless that was stopped, resumed or deleted since the batch was sent."""
    run = services.store.run(batch.run_id)
    if run is None or run.finished or run.attempt != batch.attempt:
        return None
    if run.stop or run.closing:
        # Whoever stopped it may have died before saying so.
        services.queue.finished(run.id)
        return None
    return run


@asynccontextmanager
async def open_worker(
    services: Services, run: Run, access: Access, shift: Shift
) -> AsyncIterator[Worker]:
    assert run.plan is not None
    suite = services.suite_of(run)
    settings = suite.settings
    if not shift.all_lanes:
        # Each lane takes its share of the rate, and waits first because its last batch just ended.
        pace = Pace(settings.request_delay * run.plan.lanes, wait_first=True)
    elif settings.max_concurrency == "auto":
        pace = AdaptivePace(settings.request_delay, ceiling=run.plan.lanes)
    else:
        pace = Pace(settings.request_delay)
    limit = settings.error_limit(run.plan.records)
    needs_totals = shift.all_lanes or limit < run.plan.records
    seen = services.store.progress(run.id).tally if needs_totals else Tally()
    async with (
        Http(settings, pace, services.allowed_hosts) as http,
        suite.connect(access, http) as target,
    ):
        player = Player(target, Scrubber(access), suite.keeps_passes)
        yield Worker(services, shift, player, seen, limit)
