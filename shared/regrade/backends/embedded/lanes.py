"""Works every lane of a run in one event loop, and tells an observer how it goes."""

import asyncio

from regrade.backends.embedded.drawing import draw_in_thread
from regrade.backends.embedded.queue import LocalQueue
from regrade.engine import plan as plans
from regrade.engine.access import Access
from regrade.engine.model import Result, Tally
from regrade.engine.run import Run
from regrade.engine.services import Services
from regrade.engine.stopping import EarlyStop
from regrade.engine.work import Worker, WorkLimits, open_worker, run_if_open

# With the allowance for a stalled request, what is answered is stored within two seconds.
COMMIT_SECONDS = 1.5
WATCH_SECONDS = 0.2


class Observer:
    """Is told how a run goes. It may raise `KeyboardInterrupt` to stop the run."""

    def progress(self, run: Run, tally: Tally) -> None:
        """Called as work begins and ends, and several times a second between.

        The run has no plan while only its lead is known.
        """

    def failure(self, result: Result) -> None:
        """Called with each result that has a failed record, as plain JSON."""


async def work_lanes(
    services: Services, queue: LocalQueue, run: Run, access: Access, observer: Observer
) -> None:
    """Work what is in the queue. If that is a lead, also draw the rest, and work that."""
    async with open_worker(services, run, access, WorkLimits(COMMIT_SECONDS)) as worker:
        worker.on_failure = observer.failure
        await _Lanes(queue, worker, run, access).work(observer)


class _Lanes:
    def __init__(self, queue: LocalQueue, worker: Worker, run: Run, access: Access) -> None:
        self._queue, self._worker, self._run, self._access = queue, worker, run, access
        self._all_published = asyncio.Event()

    async def work(self, observer: Observer) -> None:
        assert self._run.saved is not None
        lanes = self._run.saved.lanes
        tasks = {asyncio.create_task(self._publish_rest())}
        tasks |= {asyncio.create_task(self._work_lane()) for _ in range(lanes)}
        try:
            while tasks:
                observer.progress(self._run, self._worker.seen)
                done, tasks = await asyncio.wait(
                    tasks, timeout=WATCH_SECONDS, return_when=asyncio.FIRST_EXCEPTION
                )
                await asyncio.gather(*done)
            observer.progress(self._run, self._worker.seen)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _publish_rest(self) -> None:
        services = self._worker.services
        if self._run.plan is None:
            suite = services.suite_of(self._run)
            run = self._run = await draw_in_thread(services, suite, self._run, self._access)
            if plan := run.plan:
                threshold = suite.settings.max_error_threshold
                self._worker.early_stop = EarlyStop(threshold, plan.records)
                batches = plans.batches(services.files, run, plan, self._access, {})
                self._queue.publish_last(each for each in batches if each.first >= plan.lead_jobs)
        self._all_published.set()

    async def _work_lane(self) -> None:
        while True:
            batch = self._queue.take()
            if batch is None and not self._all_published.is_set():
                await self._all_published.wait()
                continue
            if batch is None or not run_if_open(self._worker.services, batch):
                return
            await self._worker.work(batch)
            # A target that never waits would otherwise starve progress and Ctrl-C.
            await asyncio.sleep(0)
