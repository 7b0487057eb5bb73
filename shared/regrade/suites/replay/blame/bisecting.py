"""Bisects all of a run's differences together, so that they share each start of a commit."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from regrade.reports.console import counted
from regrade.suites.replay.analysis.evidence import ReplayView, evidence
from regrade.suites.replay.blame.differences import Difference, differences
from regrade.suites.replay.blame.result import Culprit, Culprits
from regrade.suites.replay.blame.search import Search
from regrade.suites.replay.blame.walking import Walk
from regrade.suites.replay.graders.checkout import DoesNotStart
from regrade.suites.replay.judge import FLAKY
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request

# A grader that tosses a coin gets through these once in 256 times.
CONFIRMATIONS = 4

NOT_AT_THE_START = "the start of the range does not give the old marking"
NOT_AT_THE_END = "the end of the range does not give the new marking"
SHARED = "Another commit changed these requests too."
UNSTEADY = "the grader does not answer alike each time"

log = logging.getLogger("regrade")


class Bisection:
    def __init__(self, view: ReplayView, noisy_fields: list[str]) -> None:
        self.differences: dict[str, Difference] = {}
        self._rechecked: set[str] = set()
        """Those that the run's candidate gave twice."""
        self._unsteady: set[str] = set()
        """Aspects in which the grader has been seen to disagree with itself."""
        for seen in evidence(view):
            if FLAKY in seen.outcome.labels:
                self._unsteady.add("mark")
            again = seen.result.reply.again if seen.result.reply else None
            for each in differences(seen, noisy_fields):
                self.differences[each.key] = each
                if again and each.is_new(again):
                    self._rechecked.add(each.key)
        self._culprits: Culprits = {}
        self._searches: dict[str, Search] = {}
        self._at_end: dict[Request, Marking] = {}
        self._gated = view.suite.settings.fail_on
        self._in_between: set[tuple[str, int]] = set()
        """The differences, with the steps at which they were neither as before nor as now."""

    async def culprits(self, walk: Walk, ends_in_candidate: bool) -> Culprits:
        """Search. `ends_in_candidate` says that the last step is the very grader that was run."""
        self._searches = {key: walk.search() for key in self.differences}
        await self._check_ends(walk, self._rechecked if ends_in_candidate else set())
        await self._bisect(walk)
        # Only now, to narrow ranges: sooner, the other interpreter's own changes could mislead.
        if walk.forgive_broken():
            await self._bisect(walk)
        for key, search in list(self._searches.items()):
            if not search.found:
                self._unsteady.add(self.differences[key].aspect)
                self._give_up(key, NOT_AT_THE_END)
        allowed = len(self.differences) * math.ceil(math.log2(walk.history.last))
        await self._confirm(walk, self._least_supported(allowed - walk.calls))
        doubtful = [key for key in self._searches if self.differences[key].aspect in self._unsteady]
        await self._confirm(walk, doubtful)
        culprit = cache(walk.culprit)
        for key, search in self._searches.items():
            found = culprit(*search.bounds)
            if found.origin and any((key, step) in self._in_between for step in search.bounds):
                caveat = f"{found.origin.caveat} {SHARED}".strip()
                found = replace(found, origin=replace(found.origin, caveat=caveat, shared=True))
            self._culprits[key] = found
        return self._culprits

    async def _check_ends(self, walk: Walk, known_at_end: set[str]) -> None:
        at_start = await walk.markings(0, (each.request for each in self.differences.values()))
        for key, each in self.differences.items():
            if not each.is_old(at_start[each.request]):
                self._give_up(key, NOT_AT_THE_START)
        unknown = {key: self.differences[key] for key in self._searches if key not in known_at_end}
        self._at_end = await walk.markings(walk.history.last, (e.request for e in unknown.values()))
        for key, each in unknown.items():
            if not each.is_new(self._at_end[each.request]):
                self._unsteady.add(each.aspect)
                self._give_up(key, NOT_AT_THE_END)

    async def _bisect(self, walk: Walk) -> None:
        waiting: defaultdict[int, list[str]] = defaultdict(list)

        def queue(keys: list[str]) -> None:
            for key in keys:
                step = self._searches[key].next_step()
                if step is not None:
                    waiting[step].append(key)

        def width(step: int) -> int:
            low, high = self._searches[waiting[step][0]].bounds
            return high - low

        queue(list(self._searches))
        while waiting:
            # The widest first: a narrower search may yet want a step that it will come to.
            step = max(waiting, key=width)
            keys = waiting.pop(step)
            if step not in walk.broken:
                await self._look(walk, step, keys)
            queue(keys)

    async def _look(self, walk: Walk, step: int, keys: list[str]) -> None:
        known = self._at_end if step == walk.history.last else {}
        requests = (self.differences[key].request for key in keys)
        try:
            markings = known | await walk.markings(step, (r for r in requests if r not in known))
        except DoesNotStart as error:
            walk.step_over(step, error)
            return
        for key in keys:
            each = self.differences[key]
            marking = markings[each.request]
            if each.is_in_between(marking, self._gated):
                self._in_between.add((key, step))
            if each.is_new(marking):
                self._searches[key].saw(step, True)
            elif marking.kind == "verdict" or each.is_old(marking):
                self._searches[key].saw(step, False)
            else:
                # Counted as lacking the change, it would put the blame on whoever mended it.
                self._searches[key].saw_crash(step, marking.error_digest)

    def _least_supported(self, spare_calls: int) -> list[str]:
        """The differences that alone lead to their commit, as many as the calls can confirm."""
        by_bounds: defaultdict[tuple[int, int], dict[Request, str]] = defaultdict(dict)
        for key, search in self._searches.items():
            by_bounds[search.bounds][self.differences[key].request] = key
        alone = [key for keys in by_bounds.values() if len(keys) == 1 for key in keys.values()]
        return alone[: max(0, spare_calls) // (2 * CONFIRMATIONS)]

    async def _confirm(self, walk: Walk, keys: Iterable[str]) -> None:
        """Where the grader is unsteady, bisection ends somewhere by chance: ask both sides anew."""
        sides: defaultdict[int, list[tuple[str, bool]]] = defaultdict(list)
        for key in keys:
            low, high = self._searches[key].bounds
            sides[low].append((key, False))
            sides[high].append((key, True))
        for step, claims in sides.items():
            log.info(
                "Confirming %s at %s.", counted(len(claims), "change"), walk.history.name(step)
            )
            async with walk.open(step, fresh=True) as grader:
                for key, has_change in claims * CONFIRMATIONS:
                    each = self.differences[key]
                    if key in self._searches:
                        reply = await walk.ask(grader, each.request)
                        if each.is_new(reply.marking) != has_change:
                            self._unsteady.add(each.aspect)
                            self._give_up(key, UNSTEADY)

    def _give_up(self, key: str, why: str) -> None:
        del self._searches[key]
        self._culprits[key] = Culprit(unexplained=why)
