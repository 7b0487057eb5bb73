"""Finds a smallest input that shows a replay's change, and writes it as a test."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from regrade.app import orders, ranges
from regrade.app.choosing import Ids, listed
from regrade.app.loops import blocking
from regrade.app.project import find_project
from regrade.app.workspace import Workspace
from regrade.engine.access import Access
from regrade.engine.http import Http
from regrade.engine.scrubbing import Scrubber
from regrade.engine.view import RunView
from regrade.errors import TargetError, UsageError
from regrade.host import python
from regrade.host.files import storage_errors
from regrade.inputs.paths import absolute
from regrade.suites.replay import referees
from regrade.suites.replay.analysis import acceptance
from regrade.suites.replay.blame.history import History
from regrade.suites.replay.blame.result import Culprit, culprits_of
from regrade.suites.replay.graders.base import Grader, GraderReply
from regrade.suites.replay.graders.checkout import DoesNotStart
from regrade.suites.replay.graders.choosing import BASELINE, CANDIDATE, open_graders
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.shrink import shrinking, writing
from regrade.suites.replay.shrink.shrinking import Example, Shrinker, Smallest, Witness
from regrade.suites.replay.suite import ReplaySuite
from regrade.suites.replay.summary import analysis_of

ENDPOINT_KEYWORDS = (*CANDIDATE.keywords, *BASELINE.keywords)


class Shrunk(NamedTuple):
    name: str
    """The group; or for a record, the start of its request's key."""
    response: Any
    answer: Any
    params: dict[str, Any]
    change: str
    old: Marking
    new: Marking
    referee: str
    """`right` or `wrong` of a changed mark, or empty."""
    calls: int
    exhausted: bool
    """Every cut of it was tried before the calls ran out."""
    test: Path | None
    """None where the grader is a server whose wire is not the legacy one."""
    needs_url: bool
    """The test posts to `$GRADER_URL`."""


class _Versions(NamedTuple):
    settings: ReplaySettings
    open: Callable[[Http], AbstractAsyncContextManager[tuple[Grader, Grader]]]
    """Gives the baseline and the candidate."""
    history: History | None = None


class _Scrubbed(NamedTuple):
    """A server may echo its secret address, and the test is meant to be committed."""

    grader: Grader
    scrub: Scrubber

    async def ask(self, request: Request) -> GraderReply:
        try:
            marking, ms, *_ = await self.grader.ask(request)
        except TargetError as error:
            raise TargetError(error.kind, self.scrub(str(error))) from None
        plain = self.scrub.within(marking, msgspec.to_builtins(marking))
        return GraderReply(msgspec.convert(plain, Marking), ms)


@blocking
def shrink(
    *,
    group: Ids = None,
    ids: Ids = None,
    run_id: str | None = None,
    eval_function_name: str | None = None,
    range: str | None = None,
    output: str | Path | None = None,
    **flags: Any,
) -> list[Shrunk]:
    """Shrink an example of each group, and each record, and write a new test file for each.

    The versions are the run's own. For a run made over HTTP, name both endpoints again, or give
    what `blame` needs.
    """
    given, workspace = ranges.checked_flags(flags, ENDPOINT_KEYWORDS), Workspace()
    if not (listed(group) or listed(ids)):
        raise UsageError("say what to shrink with --group or --ids")
    view = ranges.changed_run(workspace, run_id, eval_function_name)
    examples = _examples(view, group, ids)
    if output and len(examples) > 1:
        raise UsageError("output: it names one test, so give one group or id")
    timed = any(each.difference is None for each in examples)
    versions = _versions(workspace, view, range, given, timed)
    paths = [_new_path(versions.settings, each, output) for each in examples]
    found = asyncio.run(_shrink_each(view, versions, examples))
    done = zip(examples, found, paths, strict=True)
    return [_written(versions.settings, *each) for each in done]


def _examples(view: RunView, group: Ids, ids: Ids) -> list[Example]:
    analysis = analysis_of(view)
    found = [shrinking.example_of_group(view, analysis, each.lower()) for each in listed(group)]
    for choice in acceptance.by_ids(view, listed(ids)):
        noisy_fields = analysis.beyond.noisy_fields
        found.append(shrinking.example_of_record(choice.seen, choice.ids[0], noisy_fields))
    return list({each.name: each for each in found}.values())


def _versions(
    workspace: Workspace, view: RunView, commits: str | None, given: dict[str, Any], timed: bool
) -> _Versions:
    """The run's endpoints if they are all named again, and else the ends of a range."""
    of_endpoints = {name: given.pop(name) for name in ENDPOINT_KEYWORDS if name in given}
    settings: ReplaySettings = view.suite.settings
    may_run = settings.grader is None or ranges.has_own_checkout(view)
    if may_run and not (commits or given or settings.baseline_ref):
        access = _named_again(view, of_endpoints)
        if BASELINE.name in access and (settings.grader or CANDIDATE.name in access):
            access = orders.checked_access(view.suite, access)
            return _Versions(settings, lambda http: _open_endpoints(settings, access, http))
        if of_endpoints or (
            BASELINE.name in view.run.endpoints and "blame" not in view.summary.data
        ):
            raise UsageError(
                "baseline_endpoint: shrinking asks both versions. Name them with --endpoint and"
                " --baseline_endpoint, or give their commits with --range OLD..NEW."
            )
    elif of_endpoints:
        raise UsageError(f"{min(of_endpoints)}: the versions are already named by their commits")
    history = ranges.history_of(workspace, view, commits, given)
    return _Versions(history.settings, lambda http: _open_ends(history, http, timed), history)


def _named_again(view: RunView, given: dict[str, Any]) -> Access:
    in_project = find_project().flags(ReplaySuite)
    left = orders.left_to_project(ReplaySuite, in_project, given, os.environ)
    used = {word for role in view.suite.roles if view.suite.uses(role) for word in role.keywords}
    from_project = {name: value for name, value in left.items() if name in used}
    return orders.named_endpoints(view.suite, given | from_project, os.environ)


@asynccontextmanager
async def _open_endpoints(
    settings: ReplaySettings, access: Access, http: Http
) -> AsyncIterator[tuple[Grader, Grader]]:
    async with open_graders(settings, access, http) as (candidate, baseline):
        assert baseline is not None
        scrub = Scrubber(access)
        yield _Scrubbed(baseline, scrub), _Scrubbed(candidate, scrub)


@asynccontextmanager
async def _open_ends(
    history: History, http: Http, fresh: bool
) -> AsyncIterator[tuple[Grader, Grader]]:
    async with history.open(0, http, fresh) as old, history.open(history.last, http, fresh) as new:
        yield old, new


async def _shrink_each(
    view: RunView, versions: _Versions, examples: list[Example]
) -> list[Smallest]:
    settings = versions.settings
    # Someone else's run must not choose a file for this machine to run.
    if settings.referee.startswith(python.PREFIX) and view.run.trigger != "cli":
        settings = replace(settings, referee=referees.NONE)
    referee = referees.Referee(settings.referee, settings.referee_path, settings.timeout)
    culprits, found = culprits_of(view) or {}, []
    async with Http(settings) as http, versions.open(http) as both:
        for example in examples:
            culprit = culprits.get(example.difference.key) if example.difference else None
            async with _open_witnesses(versions.history, culprit, http) as witnesses:
                found.append(await Shrinker(*both, referee, witnesses).shrink(example))
    return found


@asynccontextmanager
async def _open_witnesses(
    history: History | None, culprit: Culprit | None, http: Http
) -> AsyncIterator[list[Witness]]:
    """The blamed commit and the one before it, unless they are the ends, which are asked anyway."""
    witnesses = []
    async with AsyncExitStack() as stack:
        if history and culprit and culprit.origin:
            for commit, has_change in ((culprit.origin.commit, True), (culprit.before, False)):
                step = history.step_between_ends(commit)
                if step is None:
                    continue
                # Blame may have started it with the other interpreter.
                with suppress(DoesNotStart):
                    grader = await stack.enter_async_context(history.open(step, http))
                    witnesses.append(Witness(grader, has_change))
        yield witnesses


def _new_path(settings: ReplaySettings, example: Example, output: str | Path | None) -> Path | None:
    if not writing.can_write(settings):
        return None
    top = settings.checkout.top if settings.checkout else Path.cwd()
    folder = top / "tests" if (top / "tests").is_dir() else top
    path = absolute(output) if output else folder / f"test_change_{example.name}.py"
    if os.path.lexists(path):
        raise UsageError(f"output: {path} exists; name another file with --output")
    return path


def _written(
    settings: ReplaySettings,
    example: Example,
    smallest: Smallest,
    path: Path | None,
) -> Shrunk:
    shown = smallest.shown
    if path:
        source = writing.source_of_test(settings, shown, path)
        with storage_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as stream:
                stream.write(source)
    return Shrunk(
        example.name,
        *shown.request.plain(),
        change=shown.change.in_words(),
        old=shown.old.marking,
        new=shown.new.marking,
        referee=shown.referee or "",
        calls=smallest.calls,
        exhausted=smallest.exhausted,
        test=path,
        needs_url=path is not None and not writing.calls_function(settings),
    )
