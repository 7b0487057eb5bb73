"""Reads an answer, and then responses in the light of that answer."""

import re
from typing import NamedTuple

from regrade.referee.implied import written_out
from regrade.referee.notation import SEAM, plain
from regrade.referee.opinions import Declined, quoted
from regrade.referee.readings import Reading
from regrade.referee.rules import Rules
from regrade.referee.tokens import Token, Vocabulary, tokens_of
from regrade.referee.trees import Tree, parse

_TOKEN_NOTATIONS = {"^": "caret", "!": "factorial", "[": "brackets", "{": "brackets"}

_USUAL_FUNCTIONS = ("f", "g", "h", "F", "G", "P", "u", "H", "delta")


class Expression(NamedTuple):
    tree: Tree
    notations: set[str]  # Keys of `KINDS`.


class Reader:
    def __init__(self, answer: str, rules: Rules, reading: Reading) -> None:
        self.vocabulary = Vocabulary(rules, reading)
        text, notations = plain(answer)
        self.vocabulary.learn_words(text)
        tokens = tokens_of(text, self.vocabulary, notations)
        _refuse_unknown_functions(tokens)
        self.answer = expression_of(tokens, notations, rules.convention, reading)
        self.vocabulary.used = self.answer.tree.texts("name")
        self.vocabulary.has_answer = True

    def read(self, response: str) -> Expression:
        """Read a response, or a side of a criterion."""
        rules, reading = self.vocabulary.rules, self.vocabulary.reading
        text, notations = plain(response)
        if (rules.is_latex or "latex" in notations) and re.search(r"\^(-|[0-9.]{2})", response):
            raise Declined("ambiguous", "in LaTeX, a power without braces is one character")
        has_euler = "e" in self.answer.tree.texts("constant") or self.vocabulary.knows("E")
        has_euler = has_euler or "exp" in self.answer.tree.texts("call")
        if has_euler and re.search("[0-9][eE][-+][0-9]", text):
            raise Declined("ambiguous", "the e in a number may be a symbol or Euler's number")
        tokens = tokens_of(text, self.vocabulary, notations)
        return expression_of(tokens, notations, rules.convention, reading)


def expression_of(
    tokens: list[Token], notations: set[str], convention: str, reading: Reading
) -> Expression:
    """Parse tokens, and add the notations among them."""
    for token in tokens:
        if token.text in _TOKEN_NOTATIONS:
            notations.add(_TOKEN_NOTATIONS[token.text])
        elif token.kind == "NUMBER" and "e" in token.text.lower():
            notations.add("scientific_notation")
    return Expression(parse(tuple(written_out(tokens, convention, reading, notations))), notations)


def _refuse_unknown_functions(tokens: list[Token]) -> None:
    """Decline `f(x+y)` and `y(0)`, which would be misread as products."""
    for place, name in enumerate(tokens[:-3]):
        if name.kind == "NAME" and tokens[place + 1].text == "(":
            holds_one_token = tokens[place + 3].kind == "CLOSE"
            if holds_one_token or name.text in _USUAL_FUNCTIONS:
                shown = quoted(name.text.replace(SEAM, ""))
                raise Declined("ambiguous", f"in the answer, {shown} may be a function")
