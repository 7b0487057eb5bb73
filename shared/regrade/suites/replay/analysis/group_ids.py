"""A group's id: the same for the same cause in any run, and in any release."""

import hashlib

from regrade.suites.replay.analysis.change import Change
from regrade.suites.replay.analysis.separate import Rule

# What is hashed for each kind of change. Nobody reads these, and they must never be reworded.
_TOKENS = {
    "lost": "was correct, now incorrect",
    "gained": "was incorrect, now correct",
    "lowered": "mark lowered",
    "raised": "mark raised",
    "exception_to_correct": "was an exception, now correct",
    "exception_to_incorrect": "was an exception, now incorrect",
    "exception_to_partial": "was an exception, now a partial mark",
    "new_exception": "now an exception ({})",
    "flaky": "flaky",
    "malformed": "{}",
    "no_answer": "{}",
}
_OTHER_EXCEPTIONS = "of other kinds"


def group_id(change: Change, rule: Rule, members: str = "") -> str:
    """Never a rank, which would name other failures in the next run and get them accepted.

    `members` stands for the requests of a group that no rule describes.
    """
    signature = change.signature
    if change.kind == "new_exception" and not signature:
        signature = _OTHER_EXCEPTIONS
    token = _TOKENS.get(change.kind, f"{change.kind} {{}}").format(signature)
    if change.wrong:
        token += " wrong"
    name = repr((token, [tuple(condition) for condition in rule]))
    return hashlib.sha256((name + members).encode()).hexdigest()[:6]
