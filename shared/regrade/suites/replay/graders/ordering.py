"""Puts first the requests that last ran the functions which have changed.

Among them, those with a parameter that a changed line names come sooner.
"""

import heapq
import pickle
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from regrade.engine.model import Job
from regrade.engine.plan import earliest_places
from regrade.suites.replay.graders.memory import Memory
from regrade.suites.replay.graders.settings import GraderSettings
from regrade.suites.replay.request import Request

if TYPE_CHECKING:
    from regrade.suites.replay.graders.changes import FileChanges

MOVED = 40
"""Fewer than the failures that stop a run early, so that the order alone cannot stop one."""


def likeliest_first(
    settings: GraderSettings, jobs: Iterable[Job[Request, Any]]
) -> Iterator[Job[Request, Any]]:
    """Give every job, with those most likely to show a change where the lanes begin."""
    changes = _changes(settings)
    scores = _scores(settings, changes)
    if not scores:
        yield from jobs
        return
    lines = (file.source[line - 1] for file in changes for line in file.statements)
    quoted = {word for line in lines for word in re.findall(r"""["'](\w+)["']""", line)}
    best: list[tuple[float, int, Job[Request, Any]]] = []
    count = 0
    # The sample may be larger than memory.
    with tempfile.TemporaryFile() as spool:
        for count, job in enumerate(jobs, 1):
            pickle.dump(job, spool)
            if job.key in scores and not job.repeat:
                named = sum(f'"{word}":' in job.request.params for word in quoted)
                heapq.heappush(best, (scores[job.key] * (1 + named), -count, job))
                if len(best) > MOVED:
                    heapq.heappop(best)
        best.sort(reverse=True)
        moved = dict(zip(earliest_places(count, settings.lanes), best, strict=False))
        taken = {-number for _, number, _ in moved.values()}
        spool.seek(0)
        numbered = ((number, pickle.load(spool)) for number in range(1, count + 1))
        others = (job for number, job in numbered if number not in taken)
        for place in range(count):
            yield moved[place][2] if place in moved else next(others)


def _changes(settings: GraderSettings) -> list["FileChanges"]:
    if not (settings.checkout and settings.baseline_ref):
        return []
    from regrade.suites.replay.graders.changes import changed_code

    return list(changed_code(settings).values())


def _scores(settings: GraderSettings, changes: list["FileChanges"]) -> dict[str, float]:
    """A changed function that few requests run says more about those few."""
    checkout, changed = settings.checkout, {each for file in changes for each in file.functions}
    if not (checkout and changed):
        return {}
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
