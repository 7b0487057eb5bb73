"""Drives start, work and aggregate in one process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from regrade.backends.embedded.lanes import Observer, work_lanes
from regrade.backends.embedded.queue import LocalQueue
from regrade.engine import start as engine
from regrade.engine.access import Access
from regrade.engine.aggregate import aggregate, open_view
from regrade.engine.run import Run, Stop
from regrade.engine.scrubbing import Scrubber
from regrade.engine.services import Services
from regrade.engine.suite import Sampler, Suite
from regrade.engine.view import RunView
from regrade.errors import RegradeError, UsageError
from regrade.host.files import write_whole
from regrade.host.signals import sigterm_as_ctrl_c

_INTERRUPTED = Stop("interrupted", "The run was interrupted.")


@dataclass(frozen=True)
class Runner:
    services: Services
    queue: LocalQueue
    locks: Path

    def run(
        self,
        suite: Suite[Any],
        run: Run,
        access: Access,
        observer: Observer | None = None,
        sampler: Sampler | None = None,
    ) -> RunView:
        """Take a new run to its end."""
        if self.services.store.run(run.id):
            raise UsageError(f"There is already a run {run.id}.")

        def begin() -> Run:
            return engine.start(self.services, suite, run, access, sampler, with_lead=not sampler)

        return self._drive(run.id, begin, access, observer or Observer())

    def resume(
        self,
        run_id: str,
        access: Access,
        observer: Observer | None = None,
        new_endpoint: bool = False,
    ) -> RunView:
        """Take an unfinished run to its end."""

        def begin() -> Run:
            return engine.resume(self.services, run_id, access, new_endpoint)

        return self._drive(run_id, begin, access, observer or Observer())

    def is_live(self, run_id: str) -> bool:
        """Whether a process on this machine is working on the run."""
        try:
            with self._claim(run_id):
                return False
        except UsageError:
            return True

    def _drive(
        self, run_id: str, begin: Callable[[], Run], access: Access, observer: Observer
    ) -> RunView:
        with self._claim(run_id):
            try:
                with sigterm_as_ctrl_c():
                    run = begin()
                    if run.saved and not run.stop and not run.finished:
                        self._work(run, access, observer)
            except KeyboardInterrupt:
                engine.stop(self.services, run_id, _INTERRUPTED)
            finally:
                self.queue.clear()
            view = aggregate(self.services, run_id)
            view = view or open_view(self.services, engine.get_run(self.services.store, run_id))
            if view.run.plan:
                for path, content in view.suite.exports(view):
                    with write_whole(path) as stream:
                        stream.write(content)
            return view

    def _work(self, run: Run, access: Access, observer: Observer) -> None:
        try:
            asyncio.run(work_lanes(self.services, self.queue, run, access, observer))
        except RegradeError as error:
            nothing_done = not self.services.store.progress(run.id).tally.jobs
            if isinstance(error, UsageError) and run.attempt == 1 and nothing_done:
                engine.delete(self.services, run)
                raise
            engine.stop(self.services, run.id, Stop("fault", Scrubber(access)(str(error))))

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
