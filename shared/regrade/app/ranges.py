"""What blame and shrink share: the run, its grader's repository, and a range of commits in it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from regrade.app import orders
from regrade.app.choosing import replay_view
from regrade.app.flags import Flag, flags_of_fields
from regrade.app.orders import Flags
from regrade.app.project import MAIN_SUITE, find_project
from regrade.app.workspace import Workspace
from regrade.engine.settings import validate
from regrade.engine.view import RunView
from regrade.errors import UsageError
from regrade.inputs.spelling import did_you_mean
from regrade.suites.replay.blame.history import History
from regrade.suites.replay.blame.result import blame_of
from regrade.suites.replay.graders.checkout import KINDS
from regrade.suites.replay.graders.pinning import pin
from regrade.suites.replay.graders.settings import GraderSettings
from regrade.suites.replay.settings import ReplaySettings
from regrade.suites.replay.suite import ReplaySuite
from regrade.suites.replay.wires.settings import WireSettings

_OF_A_CHECKOUT = set(GraderSettings.__struct_fields__) - set(WireSettings.__struct_fields__)


def grader_flags() -> Iterator[Flag]:
    """The flags that name a grader in a checkout. A range stands in for `baseline_ref`."""
    return flags_of_fields(GraderSettings, omit=[*WireSettings.__struct_fields__, "baseline_ref"])


def checked_flags(flags: Flags, more: tuple[str, ...] = ()) -> dict[str, Any]:
    """The flags that were given, once each is one of `grader_flags` or of `more`."""
    known = [*(flag.name for flag in grader_flags()), *more]
    for name in flags:
        if name not in known:
            raise UsageError(f"{name}: no such setting{did_you_mean(name, known)}")
    return orders.given_flags(ReplaySuite, flags)


def changed_run(workspace: Workspace, run_id: str | None, function: str | None) -> RunView:
    """Open that replay, or the latest; in a project, the latest of its grader."""
    if not run_id and not function:
        function = find_project().table(MAIN_SUITE).get("eval_function_name")
    view = replay_view(workspace, run_id, function)
    if view.run.analysis is None or not view.run.finished:
        raise UsageError(f"Run {view.run.id} has no analysis: {view.conclusion.reason}")
    if view.suite.settings.noisy:
        raise UsageError(f"Run {view.run.id} is --noisy, so no one request shows a change.")
    return view


def has_own_checkout(view: RunView) -> bool:
    """Whether the run's grader is kept on this machine. Another's settings may run any command."""
    return view.run.trigger == "cli" and view.suite.settings.checkout is not None


def history_of(workspace: Workspace, view: RunView, commits: str | None, given: Flags) -> History:
    """The steps of OLD..NEW. Without NEW they end in the working tree, as the run had it."""
    settings: ReplaySettings = view.suite.settings
    own = has_own_checkout(view) and not given
    old, dots, new = (commits or _usual_range(view, own)).partition("..")
    if not old or new.startswith(".") or (new and not dots):
        raise UsageError("range: expected OLD..NEW, or OLD to end in the working tree")
    if own:
        return History(settings, old, new or None)
    settings = _pinned_here(workspace, view, given)
    history = History(settings, old, new or None)
    # It decides which commits get `baseline_python`.
    return History(msgspec.structs.replace(settings, baseline_ref=history.old), old, new or None)


def _usual_range(view: RunView, own: bool) -> str:
    settings: ReplaySettings = view.suite.settings
    checkout, blamed = settings.checkout, blame_of(view.run)
    old = settings.baseline_ref or (blamed and blamed.old)
    if old and checkout:
        return old if own or checkout.dirty else f"{old}..{checkout.head}"
    if blamed:
        return f"{blamed.old}..{blamed.new}"
    raise UsageError(
        f"range: run {view.run.id} had no --baseline_ref. Name the commits as OLD..NEW: the one"
        " that gave the old marks, and the one that was tested."
    )


def _pinned_here(workspace: Workspace, view: RunView, given: Flags) -> ReplaySettings:
    """The run's settings, with the grader that the flags or regrade.toml name."""
    project = find_project()
    stored = {k: v for k, v in view.run.settings.items() if k not in _OF_A_CHECKOUT}
    names = {flag.name for flag in grader_flags()}
    in_project = {k: v for k, v in project.flags(ReplaySuite).items() if k in names}
    values, _ = orders.read_values(ReplaySuite, {**in_project, **given}, {}, for_cloud=False)
    settings = validate(stored | values, ReplaySettings)
    if str(settings.grader).partition(":")[0] not in KINDS:
        raise UsageError(
            "grader: name the code in its repository, with --grader python:... or serve:...,"
            " or in regrade.toml"
        )
    folder = Path.cwd() if "grader" in given else project.folder or Path.cwd()
    return validate(stored | values | pin(settings, folder, workspace.home), ReplaySettings)
