"""Finds the commit that made the grader slower."""

import heapq
from itertools import cycle, islice

from regrade.stats.latency import MIN_REQUESTS, Timings
from regrade.suites.replay.analysis.evidence import ReplayView
from regrade.suites.replay.blame.result import Culprit
from regrade.suites.replay.blame.walking import Walk
from regrade.suites.replay.graders.checkout import DoesNotStart
from regrade.suites.replay.graders.choosing import BASELINE
from regrade.suites.replay.request import Request

NOT_SLOWER = "the end of the range is not clearly slower than its start"
GRADUAL = "no one commit is clearly slower than the one before it"


def slowed_requests(view: ReplayView) -> list[Request]:
    """A few of the requests that the run found slower: those that lost the most time."""
    slowed = (
        (result.ms - result.other_ms[BASELINE.name], result.request)
        for result in view.results()
        if result.reply and result.reply.slowed and result.request and result.ms and result.other_ms
    )
    return [request for _, request in heapq.nlargest(MIN_REQUESTS, slowed, key=lambda e: e[0])]


async def slowdown_culprit(walk: Walk, requests: list[Request]) -> Culprit:
    """Bisect on whether a step is clearly slower than the baseline."""
    last = walk.history.last
    if not await _is_slower(walk, last, 0, requests):
        return Culprit(unexplained=NOT_SLOWER)
    search = walk.search()
    search.saw(last, True)
    while (step := search.next_step()) is not None:
        try:
            slower = await _is_slower(walk, step, 0, requests)
        except DoesNotStart as error:
            walk.step_over(step, error)
            continue
        if slower is None:
            search.saw_crash(step, str(step))
        else:
            search.saw(step, slower)
    low, high = search.bounds
    if low and not await _is_slower(walk, high, low, requests):
        return Culprit(unexplained=GRADUAL)
    return walk.culprit(low, high)


async def _is_slower(walk: Walk, step: int, than: int, requests: list[Request]) -> bool | None:
    """None if they cannot be timed. They take turns, so that a busy machine slows both."""
    timings: Timings[None] = Timings()
    async with walk.open(step, fresh=True) as later, walk.open(than, fresh=True) as earlier:
        for grader in (later, earlier):
            # The first call pays for whatever the grader loads late.
            await walk.ask(grader, requests[0])
        for request in islice(cycle(requests), MIN_REQUESTS):
            new, old = await walk.ask(later, request), await walk.ask(earlier, request)
            if new.ms is not None and old.ms is not None:
                timings.add(new.ms, old.ms, None)
    found = timings.conclude()
    return found.slower if found else None
