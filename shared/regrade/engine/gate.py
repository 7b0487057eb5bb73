"""The pass rate and the verdict. Green means checked."""

import math
from decimal import Decimal
from fractions import Fraction

from regrade.engine.model import Tally
from regrade.engine.run import Stop, Verdict

EXIT_CODES: dict[Verdict, int] = {"passed": 0, "failed": 1, "no_verdict": 3}


def meets(passed: int, denominator: int, threshold: float) -> bool:
    return denominator > 0 and Fraction(100 * passed, denominator) >= Fraction(repr(threshold))


def pass_rate(passed: int, denominator: int, threshold: float = 100.0) -> float:
    """In percent, cut off at two decimals, or at as many as the threshold has."""
    if not denominator:
        return 0.0
    places = max(2, -int(Decimal(repr(threshold)).as_tuple().exponent))
    return float(Fraction(100 * 10**places * passed // denominator, 10**places))


def percent(rate: float) -> str:
    return f"{Decimal(repr(rate)).normalize():f}%"


def decide(tally: Tally, sampled: int, threshold: float, stop: Stop | None) -> tuple[Verdict, str]:
    denominator = sampled - tally.skipped
    not_run = sampled - tally.records
    needed = percent(threshold)
    if not_run < 0:
        return "no_verdict", f"The store holds {tally.records:,} outcomes for {sampled:,} records."
    if not_run or (stop and not sampled):
        why = stop.message if stop else "Some outcomes are missing."
        best_case = denominator - tally.failed
        if stop and stop.kind == "error_threshold" and not meets(best_case, denominator, threshold):
            return "failed", f"{why} The pass rate can no longer reach {needed}."
        return "no_verdict", why
    if not sampled:
        return "no_verdict", "Nothing was sampled, so nothing was checked."
    if not tally.passed + tally.failed:
        why = "the target gave no answer" if tally.errored else "every record was skipped"
        return "no_verdict", f"Nothing was judged: {why}."
    if meets(tally.passed, denominator, threshold):
        return "passed", f"The pass rate meets the threshold of {needed}."
    return "failed", f"The pass rate is below the threshold of {needed}."


def wilson(successes: float, trials: float, z: float = 1.959964) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion."""
    if not trials:
        return 0.0, 1.0
    centre = successes + z * z / 2
    spread = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    scale = trials + z * z
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
