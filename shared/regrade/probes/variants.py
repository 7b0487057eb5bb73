"""Every probe that one change to a question's answer gives."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from regrade.probes import algebra, numbers, quantities
from regrade.probes.kinds import Probe, Question
from regrade.probes.respelling import respellings, slips
from regrade.referee.notation import MAX_LENGTH

WORDS_PER_QUESTION = 8


def variants_of(question: Question, words: Sequence[str], chance: random.Random) -> list[Probe]:
    """The variants of the answer, and of each case with the tolerances of its own."""
    answer, params = question
    probes = list(_variants(answer, params, chance))
    for case in _cases(params):
        probes.append(Probe(case["answer"], "case"))
        own = case.get("params")
        if isinstance(own, dict) and (own or case.get("mark")):
            near = _variants(case["answer"], {**params, **own}, chance)
            probes += [each for each in near if each.kind.endswith("_tolerance")]
    if isinstance(answer, str) and len(answer) <= MAX_LENGTH:
        for word in chance.sample(words, min(len(words), WORDS_PER_QUESTION)):
            uses = [
                word,
                f"{answer} {word}",
                f"{answer}+{word}-{word}",
                f"{word}*({answer})/{word}",
            ]
            probes += [Probe(use, "diff_word") for use in chance.sample(uses, 2)]
    return probes


def respellings_of(probe: Probe, question: Question) -> list[Probe]:
    """A probe in other notation, still under its own kind."""
    if not isinstance(probe.response, str) or not 0 < len(probe.response.strip()) <= MAX_LENGTH:
        return []
    return [
        probe._replace(response=text) for text, _ in respellings(probe.response, question.params)
    ]


def _cases(params: Mapping[str, Any]) -> list[dict[str, Any]]:
    cases = params.get("cases")
    if not isinstance(cases, list):
        return []
    return [case for case in cases if isinstance(case, dict) and case.get("answer") is not None]


def _variants(answer: Any, params: Mapping[str, Any], chance: random.Random) -> Iterator[Probe]:
    if isinstance(answer, list):
        yield from numbers.array_variants(answer, params, chance)
    elif not isinstance(answer, str):
        yield from numbers.value_variants(answer, params)
    else:
        yield Probe("", "blank")
        if len(answer) > MAX_LENGTH:
            return
        yield from respellings(answer, params)
        yield from slips(answer)
        if params.get("physical_quantity"):
            yield from quantities.variants(answer, params)
        else:
            yield from algebra.variants(answer, params)
