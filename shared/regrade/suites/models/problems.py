"""The ways in which a reply can be wrong. Failures are grouped by them."""

from typing import NamedTuple

# The keys are stored, and make the ids of causes. Only the words may change.
KINDS = {
    "wrong": "a wrong answer",
    "empty": "an empty reply",
    "only_thinking": "thinking, but no answer",
    "cut_off": "cut off at the token limit",
    "tool_call": "a tool call in place of an answer",
    "letter_case": "the answer in another letter case",
    "more_than_answer": "the answer with other text around it",
    "no_number": "no number that can be read",
    "opposite_sign": "the opposite sign",
    "power_of_ten": "out by a power of ten",
    "close": "within 1% of the answer",
    "no_match": "no match for the pattern",
    "not_json": "not JSON",
    "against_schema": "JSON that does not fit the schema",
    "no_choice": "no single choice named",
    "undecided": "the referee declined to judge",
    "no_tool": "no tool was called",
    "other_tool": "another tool, or more than one call",
    "other_arguments": "the right tool with other arguments",
    "rubric": "does not meet the rubric",
    "rule": "fails the test's rule",
}


class Problem(NamedTuple):
    kind: str
    """A key of `KINDS`."""
    message: str
    about: str = ""
    """Tells apart problems of one kind, as the name of a rule does."""
