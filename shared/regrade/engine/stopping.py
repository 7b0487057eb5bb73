"""When a run has gone so badly that asking the rest would be a waste."""

import math
import sys
from decimal import Decimal

from regrade.engine.model import Tally

BAD_REQUESTS = 50


class EarlyStop:
    """`--max_error_threshold` as a rule. With none, only a broken target stops the run."""

    def __init__(self, threshold: int | float | None, sampled: int | None) -> None:
        # While only the lead is known, no count is yet a share of the whole.
        sampled = sys.maxsize if sampled is None else sampled
        if isinstance(threshold, float):
            threshold = max(1, math.ceil(Decimal(repr(threshold)) * sampled))
        self._most_records = threshold
        self.possible = (threshold or BAD_REQUESTS) < sampled

    def reason(self, tally: Tally) -> str:
        """Why to stop now, or nothing."""
        most = self._most_records
        if most is None:
            return _broken(tally)
        if max(tally.failed, tally.errored) < most:
            return ""
        what = "failed" if tally.failed >= most else "errored"
        return f"Stopped early at --max_error_threshold: {most:,} records {what}."


def _broken(tally: Tally) -> str:
    # Requests, not records: one response that many students gave is one piece of evidence.
    if tally.errored_requests >= BAD_REQUESTS:
        return f"Stopped early: {BAD_REQUESTS} requests got no answer."
    failed = tally.failed_requests
    if failed >= BAD_REQUESTS and 2 * failed > tally.requests:
        return f"Stopped early: {failed:,} of the first {tally.requests:,} requests failed."
    return ""
