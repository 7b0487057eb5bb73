"""Blames one run."""

from regrade.engine.http import Http
from regrade.errors import UsageError
from regrade.suites.replay.analysis.analysis import Analysis
from regrade.suites.replay.analysis.evidence import ReplayView, evidence
from regrade.suites.replay.blame import timing
from regrade.suites.replay.blame.bisecting import Bisection
from regrade.suites.replay.blame.groups import ByCommit
from regrade.suites.replay.blame.history import History
from regrade.suites.replay.blame.result import Blame, Culprits
from regrade.suites.replay.blame.walking import Walk
from regrade.suites.replay.expected import LATENCY_KEY


async def blame(view: ReplayView, analysis: Analysis, history: History) -> tuple[Blame, Culprits]:
    """Find the culprit of each of a run's changes, and group them by it."""
    bisection = Bisection(view, analysis.beyond.noisy_fields)
    slowdown = analysis.beyond.slowdown
    slowed = timing.slowed_requests(view) if slowdown and slowdown.slower else []
    if not bisection.differences and not slowed:
        raise UsageError(f"Run {view.run.id} has no steady change to blame.")
    same_code = history.settings.checkout == view.suite.settings.checkout
    async with Http(history.settings) as http:
        walk = Walk(history, http)
        culprits = await bisection.culprits(walk, same_code and history.ends_in_working_tree)
        if slowed:
            culprits[LATENCY_KEY] = await timing.slowdown_culprit(walk, slowed)
    causes, other_changes = ByCommit(view.run.id, analysis, culprits).causes(evidence(view))
    found = Blame(
        old=history.old,
        new=history.new,
        commits=len([step for step in history.steps[1:] if not step.not_a_commit]),
        changes=len(culprits),
        calls=walk.calls,
        starts=walk.starts,
        broken=[why for _, why in sorted(walk.broken.items())],
        causes=causes,
        other_changes=other_changes,
    )
    return found, culprits
