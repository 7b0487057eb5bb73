"""Puts first the requests that last ran the changed functions, or hold words from the diff.

The fewer requests that share a function or a word, the more it says about them.
"""

import heapq
import pickle
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from math import fsum
from typing import TYPE_CHECKING, Any

from regrade.engine.model import Job
from regrade.engine.plan import earliest_places
from regrade.probes import words_in
from regrade.suites.replay.graders.memory import Memory
from regrade.suites.replay.graders.settings import GraderSettings
from regrade.suites.replay.request import Request

if TYPE_CHECKING:
    from regrade.suites.replay.graders.changes import FileChanges

MOVED = 40
"""Fewer than the failures that stop a run early, so that the order alone cannot stop one."""
MOST_NAMES = 100


def likeliest_first(
    settings: GraderSettings, jobs: Iterable[Job[Request, Any]]
) -> Iterator[Job[Request, Any]]:
    """Give every job, with those most likely to show a change where the lanes begin."""
    if not (settings.checkout and settings.baseline_ref):
        yield from jobs
        return
    from regrade.suites.replay.graders.changes import changed_code, unified_diff

    changes = list(changed_code(settings).values())
    by_function = _scores(settings, changes)
    words = {
        *words_in(unified_diff(settings, with_tests=True)),
        *islice(_quoted_names(changes), MOST_NAMES),
    }
    # The sample may be larger than memory.
    with tempfile.TemporaryFile() as spool:
        count, mentions = 0, Counter[str]()
        for job in jobs:
            pickle.dump(job, spool)
            mentions.update(_mentioned(words, job.request))
            count += 1

        def numbered() -> Iterator[tuple[int, Job[Request, Any]]]:
            spool.seek(0)
            return ((number, pickle.load(spool)) for number in range(count))

        def score(job: Job[Request, Any]) -> float:
            by_word = fsum(1 / mentions[word] for word in _mentioned(mentions, job.request))
            return by_function.get(job.key, 0.0) + by_word

        scored = ((score(job), -number, job) for number, job in numbered() if not job.repeat)
        best = heapq.nlargest(MOVED, (each for each in scored if each[0]))
        moved = dict(zip(earliest_places(count, settings.lanes), best, strict=False))
        taken = {-number for _, number, _ in moved.values()}
        others = (job for number, job in numbered() if number not in taken)
        for place in range(count):
            yield moved[place][2] if place in moved else next(others)


def _quoted_names(changes: list["FileChanges"]) -> Iterator[str]:
    """Such as the parameters that the changed lines read."""
    for file in changes:
        for line in file.statements:
            yield from re.findall(r"""["'](\w+)["']""", file.source[line - 1])


def _mentioned(words: Iterable[str], request: Request) -> list[str]:
    return [word for word in words if word in request.response or f'"{word}":' in request.params]


def _scores(settings: GraderSettings, changes: list["FileChanges"]) -> dict[str, float]:
    """By request key, for the changed functions that each last ran."""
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
