"""The pass rate and the verdict. Green means checked."""

import math
from decimal import Decimal
from fractions import Fraction

from regrade.engine.model import Tally
from regrade.engine.run import Stop, Verdict

EXIT_CODES: dict[Verdict, int] = {"passed": 0, "failed": 1, "no_verdict": 3}
MISMATCH = "The stored outcomes do not match the sample."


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


def decide(
    tally: Tally, sampled: int, threshold: float | None, stop: Stop | None
) -> tuple[Verdict, str]:
    """With no threshold, failures are the run's product, and only a missing judgement is bad."""
    denominator = sampled - tally.skipped
    if tally.records != sampled or (stop and not sampled):
        if stop is None:
            return "no_verdict", MISMATCH
        best_case = denominator - tally.failed
        hopeless = threshold and not meets(best_case, denominator, threshold)
        if stop.kind == "error_threshold" and hopeless:
            return "failed", f"{stop.message} The pass rate can no longer meet the threshold."
        return "no_verdict", stop.message
    if not sampled:
        return "no_verdict", "Nothing was sampled, so nothing was checked."
    if not tally.passed + tally.failed:
        why = "no answer was had" if tally.errored else "every record was skipped"
        return "no_verdict", f"Nothing was judged: {why}."
    if threshold is None:
        if tally.errored:
            return "no_verdict", f"{tally.errored:,} of {sampled:,} could not be judged."
        return "passed", "Every record was judged."
    if meets(tally.passed, denominator, threshold):
        return "passed", f"The pass rate meets the threshold of {percent(threshold)}."
    return "failed", f"The pass rate is below the threshold of {percent(threshold)}."


def wilson(successes: float, trials: float, z: float = 1.959964) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion."""
    if not trials:
        return 0.0, 1.0
    centre = successes + z * z / 2
    spread = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    scale = trials + z * z
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
