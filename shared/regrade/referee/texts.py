"""Judges a text, after deciding whether it is words, logic, a quantity or mathematics."""

import re
from functools import partial

from regrade.referee import criteria, lookalikes
from regrade.referee.expressions import judge_expression
from regrade.referee.logic import judge_logic
from regrade.referee.notation import MAX_LENGTH
from regrade.referee.opinions import Declined, Opinion, quoted
from regrade.referee.quantities import judge_quantity
from regrade.referee.readings import Budget, Reading, in_every_reading
from regrade.referee.rules import Rules
from regrade.referee.tokens import NUMERAL, Vocabulary

_NO_ATTEMPT = re.compile(r"\?*|idk|no idea|(i )?(don'?t|do not) know", re.I)
_OPPOSITES = ({"yes", "no"}, {"true", "false"})
_LETTERS = re.compile(r"[^\W\d]+")
_NUMBER_AND_WORD = re.compile(rf"-?{NUMERAL.pattern}\s+[^\W\d]")


def judge_text(response: str, answer: str, rules: Rules, budget: Budget) -> Opinion:
    """Judge a response against one answer."""
    response, answer = response.strip(), answer.strip()
    if not answer:
        raise Declined("unreadable", "the answer is blank")
    if response == answer and _accepts_its_answer(answer, rules):
        return Opinion(True, "it is the answer, character for character", "identical")
    if not response:
        return Opinion(False, "the response is blank", "no_answer")
    if max(len(response), len(answer)) > MAX_LENGTH:
        raise Declined("too_large", f"a text is longer than {MAX_LENGTH} characters")
    budget.spend(len(response) + len(answer))
    if _is_words(answer, rules, budget):
        return _judge_words(response, answer)
    if _NO_ATTEMPT.fullmatch(response) and not set(response) <= set(answer):
        return Opinion(False, f"{quoted(response)} is no attempt", "no_answer")
    if rules.physical_quantity:
        return in_every_reading(partial(judge_quantity, response, answer, rules), budget)
    if _is_logic(answer, rules):
        return judge_logic(response, answer, rules)
    found = in_every_reading(partial(judge_expression, response, answer, rules), budget)
    if found.correct is False:
        _refuse_other_subjects(response, answer, rules, budget)
        lookalikes.refuse_if_conventional(response, answer)
    elif found.correct:
        lookalikes.refuse_if_order_matters(response, answer)
    return found


def _accepts_its_answer(answer: str, rules: Rules) -> bool:
    if rules.disallowed or (rules.is_latex and re.search(r"\*\*|[A-Za-z]{2}", answer)):
        return False
    if rules.strict_syntax and "^" in answer:
        return False
    return set(criteria.criteria_of(rules)) <= {criteria.SAME_VALUE, criteria.SAME_FORM}


def _is_words(answer: str, rules: Rules, budget: Budget) -> bool:
    if rules.physical_quantity or not re.fullmatch(r"[A-Za-z\s.,'-]+", answer):
        return False
    vocabulary = Vocabulary(rules, Reading(budget))
    shortest = 4 if rules.elementary_functions or rules.symbols or "-" in answer else 2
    words = re.findall("[A-Za-z]+", answer)
    return any(len(vocabulary.loose_letters(word)) >= shortest for word in words)


def _judge_words(response: str, answer: str) -> Opinion:
    if {response.lower(), answer.lower()} in _OPPOSITES:
        reason = f"the response is {quoted(response)} and the answer is {quoted(answer)}"
        return Opinion(False, reason, "different_value")
    if response.split() == answer.split():
        return Opinion(True, "it differs from the answer only in spacing", "spacing")
    raise Declined("words", "the words differ from the answer's, but may mean the same")


def _is_logic(answer: str, rules: Rules) -> bool:
    if rules.disallowed or rules.enforce_expression_equality:
        return True
    return "\\" not in answer and ("&" in answer or "~" in answer or answer.count("|") % 2 == 1)


def _refuse_other_subjects(response: str, answer: str, rules: Rules, budget: Budget) -> None:
    """Decline a response that is wrong as algebra, but right as logic or as a quantity."""
    if rules.elementary_functions or rules.symbols:
        is_logic = False
    else:
        is_logic = bool(re.fullmatch(r"[\w\s()]+([|^]\s*[A-Za-z(][\w\s()]*)+", answer))
    if is_logic and _may_be_right(partial(judge_logic, response, answer, rules)):
        raise Declined("ambiguous", "it is right if ^ and | are Boolean operators")
    if "+-" in response + answer and re.search("±|plus_minus|pm", response + answer):
        raise Declined("ambiguous", "+- may stand for plus or minus")
    if _NUMBER_AND_WORD.match(answer):
        # With the same letters on both sides, algebra has already compared the numbers.
        has_other_letters = set(_LETTERS.findall(response)) != set(_LETTERS.findall(answer))
        if has_other_letters and _may_be_right(
            partial(judge_quantity, response, answer, rules, Reading(budget))
        ):
            raise Declined("ambiguous", "it is right if the letters are units")
    elif _NUMBER_AND_WORD.match(response):
        number = response.split()[0]
        if _may_be_right(partial(judge_expression, number, answer, rules, Reading(budget))):
            raise Declined("ambiguous", "it is right if the letters are a unit")


def _may_be_right(judge: partial[Opinion]) -> bool:
    try:
        return judge().correct is not False
    except Declined:
        return False
