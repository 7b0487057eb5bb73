"""Drives start, work and aggregate in one process."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from regrade.backends.embedded.files import write_whole
from regrade.backends.embedded.queue import LocalQueue
from regrade.engine import start as engine
from regrade.engine.access import Access, Scrubber
from regrade.engine.aggregate import aggregate, open_view
from regrade.engine.model import Tally
from regrade.engine.run import Run, Stop, checked_run_id, new_run_id
from regrade.engine.services import Services
from regrade.engine.suite import Suite
from regrade.engine.view import RunView
from regrade.engine.work import Shift, open_worker, run_wanting
from regrade.errors import RegradeError, UsageError

COMMIT_SECONDS = 2.0
WATCH_SECONDS = 0.2
_INTERRUPTED = Stop("interrupted", "The run was interrupted.")

Watcher = Callable[[Run, Tally], None]


def _unwatched(run: Run, tally: Tally) -> None:
    pass


@dataclass(frozen=True)
class Runner:
    services: Services
    queue: LocalQueue
    locks: Path

    def run(
        self,
        suite: Suite[Any],
        access: Access,
        watch: Watcher = _unwatched,
        run_id: str | None = None,
    ) -> RunView:
        run_id = checked_run_id(run_id) if run_id else new_run_id()
        if self.services.store.run(run_id):
            raise UsageError(f"There is already a run {run_id}.")
        return self._drive(
            run_id, lambda: engine.start(self.services, suite, access, run_id), access, watch
        )

    def resume(
        self, run_id: str, access: Access, watch: Watcher = _unwatched, new_endpoint: bool = False
    ) -> RunView:
        return self._drive(
            run_id,
            lambda: engine.resume(self.services, run_id, access, new_endpoint),
            access,
            watch,
        )

    def is_live(self, run_id: str) -> bool:
        """Whether a process on this machine is working on the run."""
        try:
            with self._claim(run_id):
                return False
        except UsageError:
            return True

    def _drive(
        self, run_id: str, begin: Callable[[], Run], access: Access, watch: Watcher
    ) -> RunView:
        with self._claim(run_id):
            try:
                with sigterm_as_ctrl_c():
                    run = begin()
                    if run.plan and not run.stop and not run.finished:
                        self._work(run, access, watch)
            except KeyboardInterrupt:
                engine.stop(self.services, run_id, _INTERRUPTED)
            finally:
                self.queue.clear()
            view = aggregate(self.services, run_id)
            view = view or open_view(self.services, engine.get_run(self.services, run_id))
            for path, content in view.suite.exports(view) if view.run.plan else ():
                with write_whole(path) as stream:
                    stream.write(content)
            return view

    def _work(self, run: Run, access: Access, watch: Watcher) -> None:
        try:
            asyncio.run(self._lanes(run, access, watch))
        except RegradeError as error:
            engine.stop(self.services, run.id, Stop("fault", Scrubber(access)(str(error))))

    async def _lanes(self, run: Run, access: Access, watch: Watcher) -> None:
        assert run.plan is not None
        async with open_worker(self.services, run, access, Shift(COMMIT_SECONDS)) as worker:

            async def lane() -> None:
                while (batch := self.queue.take()) and run_wanting(self.services, batch):
                    await worker.work(batch)
                    # A target that never waits would otherwise starve progress and Ctrl-C.
                    await asyncio.sleep(0)

            lanes = {asyncio.create_task(lane()) for _ in range(min(run.plan.lanes, run.plan.jobs))}
            try:
                while lanes:
                    watch(run, worker.seen)
                    done, lanes = await asyncio.wait(
                        lanes, timeout=WATCH_SECONDS, return_when=asyncio.FIRST_EXCEPTION
                    )
                    await asyncio.gather(*done)
                watch(run, worker.seen)
            finally:
                for task in lanes:
                    task.cancel()
                await asyncio.gather(*lanes, return_exceptions=True)

    @contextmanager
    def _claim(self, run_id: str) -> Iterator[None]:
        lock = FileLock(self.locks / f"{run_id}.lock", timeout=0.1)
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(f"Run {run_id} is still running in another process.") from None
        try:
            yield
        finally:
            lock.release()


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """CI systems cancel a job with SIGTERM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(number: int, frame: Any) -> None:
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(number, frame)

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
