"""The judges that need no code. Each takes an answer, and refuses one that it cannot check."""

import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import msgspec

from regrade.inputs import jsontext
from regrade.suites.models.numbers import last_number

REGEX_SECONDS = 1.0
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)|Err:\d{3}")
# (7) and 7- stand for -7 in accounts, and Excel turns 3/4 into 4-Mar or Mar-04.
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_SPREADSHEET_NUMBER = re.compile(
    rf"[$€£]? ?(\([$€£]?[\d.,]+\)|[\d.,]+-)|\d\d?-{_MONTH}|{_MONTH}-\d\d"
)
_STANDARD_FORMAT = re.compile(
    r'"format": "(date-time|time|duration|(?:idn-)?hostname|[ui]ri(?:-reference)?|uri-template'
    r'|(?:relative-)?json-pointer)"'
)

Check = Callable[[str], str]
"""Says what is wrong with a reply, or nothing."""


@lru_cache(maxsize=256)
def check_for(judge: str, answer: str, ignore_case: bool) -> Check:
    """Raise `ValueError` for an answer that the judge cannot use."""
    if not answer.strip():
        raise ValueError("it is empty")
    if _SPREADSHEET_ERROR.fullmatch(answer.strip()):
        raise ValueError(f"{answer} is a spreadsheet's error")
    if judge == "number":
        if _SPREADSHEET_NUMBER.fullmatch(answer.strip()):
            raise ValueError(f"{answer} may be a spreadsheet's negative or date; write -7 or 0.75")
        return _number(last_number(answer))
    if judge == "regex":
        return _regex(answer, ignore_case)
    if judge == "json-schema":
        return _json_schema(answer)

    def tidy(text: str) -> str:
        text = text.strip().replace("\r\n", "\n")
        return text.casefold() if ignore_case else text

    wanted = tidy(answer)
    if judge == "contains":
        return lambda reply: "" if wanted in tidy(reply) else "The reply lacks the answer."
    return lambda reply: "" if wanted == tidy(reply) else "The reply is not the answer."


def _number(wanted: Fraction) -> Check:
    def check(reply: str) -> str:
        try:
            found = last_number(reply)
        except ValueError as error:
            return f"The reply cannot be read: {error}."
        return "" if found == wanted else f"Expected {_shown(wanted)}, got {_shown(found)}."

    return check


def _shown(number: Fraction) -> str:
    return f"{Decimal(number.numerator) / number.denominator:g}"


def _regex(answer: str, ignore_case: bool) -> Check:
    # Python's own syntax, but with a time limit, which `re` lacks.
    import regex

    try:
        pattern = regex.compile(answer, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a regular expression ({error})") from None

    def check(reply: str) -> str:
        found = pattern.search(reply.strip(), timeout=REGEX_SECONDS)
        return "" if found else "The reply does not match."

    return check


def _json_schema(answer: str) -> Check:
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators

    from regrade.inputs.schemas import checker

    try:
        schema = jsontext.parse(answer)
        if not isinstance(schema, dict):
            raise ValueError("expected an object")
        if not isinstance(schema.get("$schema", ""), str):
            raise ValueError("$schema must be a URL")
        kind = validators.validator_for(schema, Draft202012Validator)
        kind.check_schema(schema)
    except (ValueError, SchemaError) as error:
        raise ValueError(f"it is not a JSON Schema ({getattr(error, 'message', error)})") from None
    if not schema.keys() & kind.VALIDATORS.keys():
        raise ValueError("it has no JSON Schema keyword such as type, so any reply would pass")
    formats = FormatChecker()
    # jsonschema lets any text pass as a format whose optional package is missing.
    for name in _STANDARD_FORMAT.findall(jsontext.canonical(schema)):
        if name not in formats.checkers:
            raise ValueError(f"the format {name} needs: pip install 'jsonschema[format-nongpl]'")
    problem_of = checker(schema, formats)

    def check(reply: str) -> str:
        try:
            value = msgspec.json.decode(reply)
            jsontext.check_depth(value)
        except (ValueError, RecursionError) as error:
            return f"The reply is not JSON: {error}"
        return f"At {problem}" if (problem := problem_of(value)) else ""

    return check
