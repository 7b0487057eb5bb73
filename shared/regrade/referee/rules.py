"""A question's parameters, as far as they bear on the mark."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from regrade.referee.opinions import Declined, quoted

MAX_SYMBOLS = 200
_NO_BEARING = {
    "cases",  # Tried by the judge, each with rules of its own.
    "custom_feedback",
    "feedback_for_incorrect_response",
    "inputMode",
    "override_eval_feedback",
    "submission_context",
}
_LONG_NAMES = {"absolute_tolerance": "atol", "relative_tolerance": "rtol"}
_ASSUMPTION = re.compile(r"""\(\s*['"](\w+)['"]\s*,\s*['"](\w+)['"]\s*\)""")
_POSITIVE = {"positive", "nonnegative"}
_ANY_REAL = {"real", "nonzero", "finite", "constant"}

Name = Annotated[str, msgspec.Meta(max_length=50)]
Text = Annotated[str, msgspec.Meta(max_length=500)]
Tolerance = Annotated[float, msgspec.Meta(ge=0)]


class Symbol(msgspec.Struct, frozen=True):
    aliases: Annotated[list[Name], msgspec.Meta(max_length=MAX_SYMBOLS)] | None = None


class Rules(msgspec.Struct, frozen=True):
    """Each field has the name of the graders' parameter."""

    atol: Tolerance = 0
    rtol: Tolerance = 0
    symbols: Annotated[dict[Name, Symbol], msgspec.Meta(max_length=MAX_SYMBOLS)] = {}
    symbol_assumptions: Text = ""
    criteria: Text = ""
    syntactical_comparison: bool = False
    multiple_answers_criteria: Literal["all", "all_responses", "all_answers"] = "all"
    plus_minus: Name = ""
    minus_plus: Name = ""
    convention: Literal["", "equal_precedence", "implicit_higher_precedence"] = ""
    strict_syntax: bool = False
    is_latex: bool = False
    elementary_functions: bool = False
    complexNumbers: bool = False
    specialFunctions: bool = False
    physical_quantity: bool = False
    strictness: Literal["natural", "strict", "legacy"] = "natural"
    units_string: Text = ""
    disallowed: list[Literal["and", "or", "not", "xor"]] = []
    enforce_expression_equality: bool = False

    def positive_symbols(self) -> set[str]:
        """The symbols that `symbol_assumptions` keeps from being negative."""
        pairs = _ASSUMPTION.findall(self.symbol_assumptions)
        return {name for name, assumption in pairs if assumption in _POSITIVE}


def rules_of(params: Mapping[str, Any]) -> Rules:
    """Read the parameters, and decline on any that might change the mark in an unknown way."""
    given = {
        name: value
        for name, value in params.items()
        if name not in _NO_BEARING and value is not None
    }
    for long_name, name in _LONG_NAMES.items():
        if long_name in given:
            given[name] = given.pop(long_name)
    for name, value in given.items():
        if name not in Rules.__struct_fields__:
            raise Declined("unknown_parameter", f"the parameter {quoted(name)} is unknown")
        # Graders read a tolerance from text, but take "false" for true.
        if name in ("atol", "rtol") and isinstance(value, str):
            given[name] = _number(value)
    try:
        rules = msgspec.convert(given, Rules)
    except msgspec.ValidationError as error:
        raise Declined("unknown_parameter", f"in the parameters: {str(error)[:120]}") from error
    if not math.isfinite(rules.atol + rules.rtol):
        raise Declined("unknown_parameter", "a tolerance is not finite")
    assumed = {assumption for _, assumption in _ASSUMPTION.findall(rules.symbol_assumptions)}
    if assumed - _POSITIVE - _ANY_REAL or _ASSUMPTION.sub("", rules.symbol_assumptions).strip(" ,"):
        raise Declined("unknown_parameter", "one of the `symbol_assumptions` is unknown")
    return rules


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
