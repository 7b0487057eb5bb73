"""Shrinks one change of a run, by asking both versions of the grader."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from regrade.engine.model import Result
from regrade.errors import RegradeError, TargetError, UsageError
from regrade.referee import Opinion
from regrade.suites.replay import aspects
from regrade.suites.replay.analysis.analysis import Analysis
from regrade.suites.replay.analysis.beyond import LATENCY
from regrade.suites.replay.analysis.change import Change, signature
from regrade.suites.replay.analysis.evidence import Evidence, ReplayView, evidence
from regrade.suites.replay.blame.differences import Difference, differences
from regrade.suites.replay.blame.groups import LATENCY_GROUP, ByCommit
from regrade.suites.replay.blame.result import culprits_of
from regrade.suites.replay.blame.timing import slowed_requests
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.graders.base import Grader, GraderReply
from regrade.suites.replay.judge import judge
from regrade.suites.replay.marking import Marking, Markings
from regrade.suites.replay.referees import Referee
from regrade.suites.replay.request import Request, text
from regrade.suites.replay.shrink.reducing import reduce, size
from regrade.suites.replay.standard import Call, Standard, referee_call

MAX_CALLS = 100


class Example(NamedTuple):
    """A request of the run that shows a change."""

    name: str
    request: Request
    difference: Difference | None
    """None for a slowdown."""


class Witness(NamedTuple):
    """The grader at one side of the commit that a change is blamed on."""

    grader: Grader
    has_change: bool


class Shown(NamedTuple):
    """What both versions make of a request."""

    request: Request
    change: Change
    old: GraderReply
    new: GraderReply
    opinion: Opinion | None

    @property
    def referee(self) -> Call | None:
        """What the referee calls a changed mark."""
        if not self.change.is_of_mark:
            return None
        markings = Markings(self.new.marking, opinion=self.opinion)
        return referee_call(Standard("baseline", self.old.marking), markings)


class Smallest(NamedTuple):
    shown: Shown
    calls: int
    exhausted: bool
    """Every cut of it was tried before the calls ran out."""


def example_of_group(view: ReplayView, analysis: Analysis, group: str) -> Example:
    """The shortest request of a group; if there is one, of those that are not known to be fixes."""
    if group == LATENCY_GROUP and any(each.change == LATENCY for each in analysis.beyond.groups):
        return Example(group, slowed_requests(view)[0], None)
    grouping = ByCommit(view.run.id, analysis, culprits_of(view) or {})
    best: tuple[tuple[bool, int], Difference] | None = None
    known = False
    for seen in evidence(view):
        places = grouping.places(seen)
        changes = [p.change for p in places if group in (p.id, p.earlier and p.earlier.id)]
        if not changes:
            continue
        known = True
        for each in differences(seen, analysis.beyond.noisy_fields):
            rank = (seen.mark_changed and seen.referee == "right", size(each.request))
            if each.change in changes and (best is None or rank < best[0]):
                best = rank, each
    if not known:
        raise UsageError(
            f"Run {view.run.id} has no group {group!r:.80};"
            f" `regrade analyze --run_id {view.run.id}` lists its groups."
        )
    if best is None:
        raise UsageError(f"group: {group} holds no steady change to shrink")
    return Example(group, best[1].request, best[1])


def example_of_record(seen: Evidence, record_id: str, noisy_fields: Collection[str]) -> Example:
    """A record's change: of the mark, if that changed."""
    name, found = seen.result.key[:6], differences(seen, noisy_fields)
    if found:
        return Example(name, found[0].request, found[0])
    if seen.slowed and seen.result.request:
        return Example(name, seen.result.request, None)
    raise UsageError(f"ids: {record_id!r:.80} shows no steady change to shrink")


@dataclass
class Shrinker:
    """Shrinks one example."""

    baseline: Grader
    candidate: Grader
    referee: Referee
    witnesses: Sequence[Witness] = ()
    """They keep the change from shrinking into a like one of another commit."""
    calls: int = 0

    async def shrink(self, example: Example) -> Smallest:
        first = await self._reproduce(example)

        async def trial(request: Request) -> bool | None:
            # A trial may ask every grader, and so does the last look at the smallest request.
            if self.calls + 2 * (2 + len(self.witnesses)) > MAX_CALLS:
                return None
            with suppress(TargetError):
                return await self._like(first, request) is not None
            return False

        request, exhausted = await reduce(example.request, trial)
        shown = await self._like(first, request)
        if shown is None:
            raise RegradeError("The grader does not answer alike each time, so nothing was shrunk.")
        return Smallest(shown, self.calls, exhausted)

    async def _reproduce(self, example: Example) -> Shown:
        request, difference = example.request, example.difference
        if difference is None:
            # The first call pays for whatever the grader loads late.
            await self._ask_both(request)
        old, new = await self._ask_both(request)
        opinion = await self.referee.opinion(request)
        if difference is None:
            if _added_ms(old, new):
                return Shown(request, LATENCY, old, new, opinion)
        elif difference.is_old(old.marking) and difference.is_new(new.marking):
            for each in _differences(request, old, new, opinion):
                if each.is_of(difference):
                    return Shown(request, each.change, old, new, opinion)
        raise RegradeError(
            f"The two versions no longer show the change of {example.name}, so it cannot be"
            " shrunk. The grader may be flaky, or not the one that the run asked."
        )

    async def _like(self, first: Shown, request: Request) -> Shown | None:
        """What the versions make of a request, if it is the same change. Cheap checks go first."""
        opinion = await self.referee.opinion(request)
        # Or else a bug could shrink into a fix.
        if first.change.is_of_mark and _says(opinion) != _says(first.opinion):
            return None
        new = await self._ask(self.candidate, request)
        if _outline(request, new.marking) != _outline(first.request, first.new.marking):
            return None
        old = await self._ask(self.baseline, request)
        if _outline(request, old.marking) != _outline(first.request, first.old.marking):
            return None
        shown = Shown(request, first.change, old, new, opinion)
        if first.change == LATENCY:
            return shown if _added_ms(old, new) > _added_ms(first.old, first.new) / 2 else None
        for each in _differences(request, old, new, opinion):
            if each.change == first.change and await self._has_same_culprit(each):
                return shown
        return None

    async def _has_same_culprit(self, difference: Difference) -> bool:
        for grader, has_change in self.witnesses:
            reply = await self._ask(grader, difference.request)
            if difference.is_new(reply.marking) != has_change:
                return False
        return True

    async def _ask_both(self, request: Request) -> tuple[GraderReply, GraderReply]:
        return await self._ask(self.baseline, request), await self._ask(self.candidate, request)

    async def _ask(self, grader: Grader, request: Request) -> GraderReply:
        self.calls += 1
        return await grader.ask(request)


def _differences(
    request: Request, old: GraderReply, new: GraderReply, opinion: Opinion | None
) -> list[Difference]:
    """As a run of this one request would find them."""
    markings = Markings(new.marking, baseline=old.marking, opinion=opinion)
    outcome = judge(Expected(), markings)
    outcome.expected = Expected()
    result = Result([outcome], request.key, request=request, reply=markings)
    return differences(Evidence(result, outcome), ())


def _outline(request: Request, marking: Marking) -> tuple[str, str]:
    """The mark, or the kind of exception."""
    response, answer, _ = request.exact()
    raised = signature(marking, text(response), text(answer)) if marking.points is None else ""
    return marking.in_words(), raised


def _says(opinion: Opinion | None) -> bool | None:
    return opinion.correct if opinion else None


def _added_ms(old: GraderReply, new: GraderReply) -> float:
    """Nothing, unless the candidate was clearly slower."""
    if new.ms is None or old.ms is None or not aspects.slowed(new.ms, old.ms):
        return 0.0
    return new.ms - old.ms
