"""Whether a grader that is asked again, before a run resumes, is still the same version."""

from regrade.engine.model import Result
from regrade.suites.replay.expected import Expected
from regrade.suites.replay.judge import FLAKY
from regrade.suites.replay.marking import Markings
from regrade.suites.replay.request import Request

ReplayResult = Result[Request, Expected, Markings]

NOISY_TOLERANCE = 0.2
"""The share of requests on which a noisy grader may seem to have changed by chance."""
# Two sets of a noisy grader's marks differ if this share of the scale lies between them.
_NOISY_GAP = 0.1


def could_be_one(earlier: ReplayResult, later: ReplayResult) -> bool:
    """Whether one version could have given both results of a job."""
    if any(FLAKY in outcome.labels for outcome in earlier.outcomes):
        return True
    before, now = earlier.reply, later.reply
    if before is None or now is None:
        return [each.status for each in earlier.outcomes] == [e.status for e in later.outcomes]
    if before.repeats and now.repeats:
        old, new = before.repeats[0], now.repeats[0]
        gap = max(min(new) - max(old), min(old) - max(new))
        return gap <= _NOISY_GAP * max(1.0, *old, *new)
    # The mark is not all that a run can gate on.
    newly_fails = later.has("failed") and not earlier.has("failed")
    return before.candidate.agrees_with(now.candidate) and not newly_fails
