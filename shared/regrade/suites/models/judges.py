"""The judges that need no code. Each takes an answer, and refuses one that it cannot check."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

import msgspec

from regrade.inputs import jsontext
from regrade.suites.models.numbers import last_number

REGEX_SECONDS = 1.0
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)|Err:\d{3}")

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
    plain = number.denominator == 1 or abs(number) > 10**300
    return f"{number!s:.40}" if plain else repr(float(number))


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
    from jsonschema import Draft202012Validator, SchemaError, exceptions, validators
    from referencing import Registry

    try:
        schema = jsontext.parse(answer)
        if not isinstance(schema, dict):
            raise ValueError("expected an object")
        kind = validators.validator_for(schema, Draft202012Validator)
        kind.check_schema(schema)
    except (ValueError, SchemaError) as error:
        raise ValueError(f"it is not a JSON Schema ({getattr(error, 'message', error)})") from None
    if not schema.keys() & kind.VALIDATORS.keys():
        raise ValueError("it has no JSON Schema keyword such as type, so any reply would pass")
    # With the default registry, a $ref could read a local file or call a server.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def check(reply: str) -> str:
        try:
            value = msgspec.json.decode(reply)
            jsontext.check_depth(value)
        except (ValueError, RecursionError) as error:
            return f"The reply is not JSON: {error}"
        problem = exceptions.best_match(validator.iter_errors(value))
        return "" if problem is None else f"At {problem.json_path}: {problem.message:.300}"

    return check
