"""What was stored about one outcome, read back. In Database-Testing's runs much may be missing."""

from collections.abc import Iterator
from functools import lru_cache

from regrade.engine.model import Outcome, Result
from regrade.engine.view import RunView
from regrade.suites.replay.analysis.change import Change, mark_change, signature
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.marking import Marking, Markings
from regrade.suites.replay.request import Request, Values, quoted, text
from regrade.suites.replay.standard import FLAKY, Standard, standard_for

ReplayResult = Result[Request, Expected, Markings]
ReplayView = RunView[Request, Expected, Markings]


class Evidence:
    __slots__ = ("outcome", "result", "standard")

    def __init__(self, result: ReplayResult, outcome: Outcome[Expected]) -> None:
        self.result, self.outcome = result, outcome
        self.standard: Standard | None = None
        """What the outcome was held to, if that was kept."""
        if outcome.expected is not None:
            self.standard = standard_for(outcome.expected, result.reply)

    @property
    def values(self) -> Values:
        """Numbers keep their spelling, so read these with `text`."""
        return _values(self.result.request) if self.result.request else Values(None, None, {})

    @property
    def param_set(self) -> str:
        return self.result.facets.get("param_set", "{}")

    @property
    def old(self) -> Marking | None:
        return self.standard.marking if self.standard else None

    @property
    def new(self) -> Marking | None:
        return self.result.reply.candidate if self.result.reply else None

    @property
    def example(self) -> str:
        """The request in a few words."""
        response, answer, _ = self.values
        return f"{quoted(response)} for {quoted(answer)}"

    @property
    def change(self) -> Change:
        """Why a record failed or errored."""
        outcome, old, new = self.outcome, self.old, self.new
        finding = outcome.findings[0]
        if outcome.status == "errored":
            status = finding.details.get("status_code") or ""
            return Change("no_answer", f"{finding.type} {status}".rstrip())
        if FLAKY in outcome.labels:
            return Change("flaky")
        if new and new.kind == "exception":
            response, answer, _ = self.values
            words = signature(new, text(response), text(answer))
            raised_before = old is not None and old.kind == "exception"
            return Change("other_exception" if raised_before else "new_exception", words)
        if old and new and new.points is not None:
            return mark_change(old, new.points)
        return Change("malformed", finding.type.strip("*"))


def evidence(view: ReplayView) -> Iterator[Evidence]:
    """Each outcome of a run once, with the twins that share it."""
    for result, outcome in view.shared_outcomes():
        yield Evidence(result, outcome)


@lru_cache(maxsize=1)
def _values(request: Request) -> Values:
    return request.exact()
