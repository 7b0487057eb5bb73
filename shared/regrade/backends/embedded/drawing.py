"""Draws a run's sample in a thread, so that the source never waits for the target."""

import asyncio
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

from regrade.engine.access import Access
from regrade.engine.model import Job
from regrade.engine.run import Run
from regrade.engine.services import Services
from regrade.engine.start import draw_sample
from regrade.engine.suite import Sampling, Suite


async def draw_in_thread(services: Services, suite: Suite[Any], run: Run, access: Access) -> Run:
    """The run with its plan. Once this is cancelled, the thread stores nothing more."""
    drawn: Future[Run] = Future()
    abandoned, storing = threading.Event(), threading.Lock()

    def draw() -> None:
        with ExitStack() as held:

            def sampler(sampling: Sampling) -> Iterator[Job]:
                jobs = iter(suite.sample(sampling))
                # The long wait is for the first job, and no file is open during it.
                first = list(islice(jobs, 1))
                held.enter_context(storing)
                if abandoned.is_set():
                    raise CancelledError
                return _until(abandoned, chain(first, jobs))

            try:
                drawn.set_result(draw_sample(services, suite, run, access, sampler))
            except BaseException as error:
                drawn.set_exception(error)

    drawn.set_running_or_notify_cancel()
    # A daemon, so that Ctrl-C need not wait for the database.
    threading.Thread(target=draw, daemon=True).start()
    try:
        return await asyncio.wrap_future(drawn)
    finally:
        abandoned.set()
        with storing:
            pass


def _until(abandoned: threading.Event, jobs: Iterable[Job]) -> Iterator[Job]:
    for job in jobs:
        if abandoned.is_set():
            raise CancelledError
        yield job
