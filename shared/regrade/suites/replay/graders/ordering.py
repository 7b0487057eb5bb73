"""Puts first the requests that last ran the functions which have changed."""

import heapq
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from regrade.engine.model import Job
from regrade.suites.replay.graders.settings import GraderSettings

MOVED = 40
"""Fewer than the failures that stop a run early, so that the order alone cannot stop one."""


def likeliest_first(
    settings: GraderSettings, jobs: Iterable[Job[Any, Any]]
) -> Iterator[Job[Any, Any]]:
    """Give every job, beginning with those most likely to show a change."""
    scores = _scores(settings)
    if not scores:
        yield from jobs
        return
    best: list[tuple[float, int, Job[Any, Any]]] = []
    count = 0
    # The sample may be larger than memory.
    with tempfile.TemporaryFile() as spool:
        for count, job in enumerate(jobs, 1):
            pickle.dump(job, spool)
            if job.key in scores and not job.repeat:
                heapq.heappush(best, (scores[job.key], -count, job))
                if len(best) > MOVED:
                    heapq.heappop(best)
        yield from (job for _, _, job in sorted(best, reverse=True))
        moved = {-place for _, place, _ in best}
        spool.seek(0)
        for place in range(1, count + 1):
            job = pickle.load(spool)
            if place not in moved:
                yield job


def _scores(settings: GraderSettings) -> dict[str, float]:
    """A changed function that few requests run says more about those few."""
    checkout = settings.checkout
    if not (checkout and settings.baseline_ref):
        return {}
    from regrade.suites.replay.graders.changes import changed_code
    from regrade.suites.replay.graders.memory import Memory

    changed = {each for file in changed_code(settings).values() for each in file.functions}
    with closing(Memory(checkout.store)) as memory:
        callers: Counter[int] = Counter()
        for _, functions in memory.calls(checkout.repository):
            callers.update(changed.intersection(functions))
        scores = {}
        for key, functions in memory.calls(checkout.repository):
            score = sum(1 / max(1, callers[each]) for each in changed.intersection(functions))
            if score:
                scores[key] = score
        return scores
