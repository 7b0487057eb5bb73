"""Groups the records that failed or errored by what went wrong."""

from collections import defaultdict

from regrade import referee
from regrade.engine.model import Outcome, Result
from regrade.engine.view import TROUBLE, Cause, RunView
from regrade.suites.models.jobs import digest
from regrade.suites.models.problems import KINDS
from regrade.suites.models.stored import StoredItem, SutRequest, Transcript

ModelResult = Result[SutRequest, StoredItem, Transcript]
_SHOWN = 60


def find_causes(view: RunView[SutRequest, StoredItem, Transcript]) -> list[Cause]:
    """Every cause, with the most records first."""
    if not view.conclusion.tally.failed + view.conclusion.tally.errored:
        return []
    causes: dict[str, Cause] = {}
    sources: defaultdict[str, set[str]] = defaultdict(set)
    judged_sources = set()
    for result in view.results():
        in_result = set()
        for outcome in result.outcomes:
            judged_sources.add(outcome.source)
            if outcome.status not in TROUBLE:
                continue
            name = cause_of(result, outcome)
            if name not in causes:
                causes[name] = Cause(name, _what(outcome), example=_example(result, outcome))
            causes[name].records += outcome.records
            sources[name].add(outcome.source)
            in_result.add(name)
        for name in in_result:
            causes[name].requests += 1
    for name, cause in causes.items():
        if sources[name] != judged_sources:
            cause.where = f"only {', '.join(sorted(sources[name]))}"
    return sorted(causes.values(), key=lambda cause: (-cause.records, cause.id))


def cause_of(result: Result, outcome: Outcome) -> str:
    """The id of an outcome's cause, which is the same in every run."""
    return digest((outcome.status, *_kind(outcome)))[:6]


def _kind(outcome: Outcome) -> tuple[str, str]:
    finding = outcome.findings[0]
    details = finding.details
    if outcome.status == "errored":
        return finding.type, str(details.get("status_code") or details.get("about", ""))
    return details.get("kind", "wrong"), details.get("about", "")


def _what(outcome: Outcome) -> str:
    kind, about = _kind(outcome)
    if kind == "undecided":
        about = referee.KINDS.get(about, about)
    what = f"errored with {kind}" if outcome.status == "errored" else KINDS.get(kind, kind)
    return f"{what} ({about})" if about else what


def _example(result: ModelResult, outcome: Outcome) -> str:
    assert result.request is not None
    prompt = str(result.request.prompts[-1].as_messages()[-1].get("content"))
    if len(prompt) > _SHOWN:
        prompt = prompt[:_SHOWN] + "..."
    if result.reply is None:
        return repr(prompt)
    # A reply's answer is mostly at its end.
    reply = result.reply.responses[-1].completions[0].text
    if len(reply) > _SHOWN:
        reply = "..." + reply[-_SHOWN:]
    return f"{prompt!r} -> {reply!r}"
