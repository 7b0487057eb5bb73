"""Writes out the brackets and multiplications that a student's tokens only imply."""

import re

from regrade.referee.opinions import Declined
from regrade.referee.readings import Choice, Reading
from regrade.referee.tokens import FUNCTIONS, Token

_ATOMS = {"NUMBER", "NAME", "CONSTANT"}
_ENDS_A_FACTOR = _ATOMS | {"CLOSE", "BANG"}
_STARTS_A_FACTOR = _ATOMS | {"OPEN", "FUNCTION"}
_SEPARATORS = {"OVER", "TIMES", "SIGN", "COMMA", "RELATION"}
_OPEN, _CLOSE, _END = Token("OPEN", "("), Token("CLOSE", ")"), Token("END", "")
_PAIRS = {"(": ")", "[": "]", "{": "}"}


def written_out(
    tokens: list[Token], convention: str, reading: Reading, notations: set[str]
) -> list[Token]:
    """Give tokens that the grammar reads in one way only, adding to `notations` what it meets."""
    reading.budget.spend(2 * len(tokens))
    tokens = [*_without_bars(tokens, notations), _END]
    # From the right, so that a rewriting never moves a token that is still to be seen.
    for place in reversed(range(len(tokens))):
        if tokens[place].kind == "FUNCTION":
            _bracket_argument(tokens, place, reading, notations)
    for place in reversed(range(1, len(tokens))):
        if tokens[place].kind == "POWER":
            _bracket_exponent(tokens, place, reading)
    return _with_multiplications(tokens[:-1], convention, reading, notations)


def _without_bars(tokens: list[Token], notations: set[str]) -> list[Token]:
    bars = sum(token.kind == "BAR" for token in tokens)
    result: list[Token] = []
    opened: list[str] = []
    for token in tokens:
        if token.kind == "BAR":
            notations.add("bars")
            follows_factor = bool(result) and result[-1].kind in _ENDS_A_FACTOR
            if follows_factor and opened[-1:] == ["|"]:
                opened.pop()
                result.append(_CLOSE)
                continue
            if follows_factor and bars > 2:
                raise Declined("ambiguous", "the bars pair up in more than one way")
            opened.append("|")
            result += [Token("FUNCTION", "abs", token.spaced), _OPEN]
            continue
        if token.kind == "OPEN":
            opened.append(_PAIRS[token.text])
        elif token.kind == "CLOSE" and (not opened or opened.pop() != token.text):
            raise Declined("unreadable", "the brackets do not match")
        result.append(token)
    if opened:
        raise Declined("unreadable", "the brackets do not match")
    return result


def _after_brackets(tokens: list[Token], start: int) -> int:
    depth = 0
    for place in range(start, len(tokens)):
        depth += {"OPEN": 1, "CLOSE": -1}.get(tokens[place].kind, 0)
        if depth == 0:
            break
    return place + 1


def _after_atoms(tokens: list[Token], start: int) -> int:
    """Where a run of numbers and names with no space in it, such as `3xy`, ends."""
    end = start
    while tokens[end].kind in _ATOMS and (end == start or not tokens[end].spaced):
        end += 1
    return end


def _bracket_argument(
    tokens: list[Token], place: int, reading: Reading, notations: set[str]
) -> None:
    """Rewrite `sin 3x` as `sin(3x)`, and `sin^2(x)` as `sin(x)^2`."""
    power = []
    start = place + 1
    if tokens[start].kind == "POWER":
        notations.add("function_power")
        end = _after_brackets(tokens, start + 1)
        if tokens[start + 1].kind == "SIGN":
            end += 1
        power = tokens[start:end]
        del tokens[start:end]
        exponent = "".join(token.text for token in power[1:]).strip("(){}")
        inverse = "a" + tokens[place].text
        if exponent == "-1" and inverse in FUNCTIONS:
            if not reading.takes(Choice.RECIPROCAL):
                tokens[place] = tokens[place]._replace(text=inverse)
                power = []
        elif not exponent.isdigit():
            raise Declined("ambiguous", "the power on a function's name is unclear")
    if tokens[start].kind == "OPEN":
        end = _after_brackets(tokens, start)
    else:
        notations.add("bare_function")
        end = _after_atoms(tokens, start)
        following = tokens[end]
        if following.kind == "TIMES":
            is_clear = tokens[end + 1].kind == "FUNCTION"
        else:
            is_clear = following.kind in ("END", "SIGN", "CLOSE", "RELATION", "COMMA", "FUNCTION")
        if end == start or not is_clear or (tokens[place].text == "sqrt" and end > start + 1):
            raise Declined("ambiguous", f"it is unclear what {tokens[place].text} applies to")
        tokens[start:end] = [_OPEN, *tokens[start:end], _CLOSE]
        end += 2
    if power and tokens[end].kind in ("POWER", "BANG"):
        raise Declined("ambiguous", "a function has a power both before and after its argument")
    if power:
        tokens[end:end] = [power[0], _OPEN, *power[1:], _CLOSE]


def _bracket_exponent(tokens: list[Token], place: int, reading: Reading) -> None:
    """Rewrite `e^-kt` as `e^(-kt)`, in the reading that takes it so."""
    start = place + 1
    if tokens[start].kind == "SIGN":
        start += 1
    end = _after_atoms(tokens, start)
    base = tokens[place - 1]
    is_polynomial = base.kind != "NUMBER" and base.text != "e" and tokens[start].kind == "NUMBER"
    if end > start + 1 and not is_polynomial and reading.takes(Choice.TIGHT_EXPONENT):
        tokens[place + 1 : end] = [_OPEN, *tokens[place + 1 : end], _CLOSE]


def _with_multiplications(
    tokens: list[Token], convention: str, reading: Reading, notations: set[str]
) -> list[Token]:
    """Put TIMES between adjacent factors, or JOIN where they bind more tightly than a division."""
    result: list[Token] = []
    in_divisor = [False]  # One for each open bracket.
    previous = _END
    for token in tokens:
        if previous.kind in _ENDS_A_FACTOR and token.kind in _STARTS_A_FACTOR:
            if previous.kind == token.kind == "NUMBER":
                raise Declined("ambiguous", "two numbers stand side by side")
            notations.add("implicit_multiplication")
            in_divisor[-1] = in_divisor[-1] and _joins_divisor(result, token, convention, reading)
            result.append(Token("JOIN" if in_divisor[-1] else "TIMES", ""))
        if token.kind == "OPEN":
            in_divisor.append(False)
        elif token.kind == "CLOSE":
            in_divisor.pop()
        elif token.kind in _SEPARATORS and previous.kind in _ENDS_A_FACTOR:
            in_divisor[-1] = token.kind == "OVER"
        result.append(token)
        previous = token
    return result


def _joins_divisor(before: list[Token], factor: Token, convention: str, reading: Reading) -> bool:
    if convention == "equal_precedence":
        return False
    if convention == "implicit_higher_precedence":
        return not factor.spaced or reading.takes(Choice.TIGHT_DIVISOR)
    # "1/2 m" and "pi/3 radian" start with a fraction.
    kinds = " ".join(token.kind for token in before[-3:])
    if factor.spaced and re.fullmatch("(NUMBER|CONSTANT) OVER NUMBER", kinds):
        return False
    return reading.takes(Choice.TIGHT_DIVISOR)
