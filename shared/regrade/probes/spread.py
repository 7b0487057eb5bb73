"""Shares a number of probes among the questions, and among the kinds of probe."""

import hashlib
import json
import random
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import islice

from regrade.probes.kinds import Probe, Question

# Kinds that few questions allow, or that test a question's own settings, tend to come first.
_WEIGHTS = {
    **dict.fromkeys(["inside_tolerance", "outside_tolerance", "case", "diff_word"], 6.0),
    **dict.fromkeys(["alias", "joined_names", "greek_letter", "function_name", "other_unit"], 4.0),
    **dict.fromkeys(["implicit_multiplication", "dropped_term", "wrong_unit"], 3.0),
    **dict.fromkeys(["blank", "malformed", "spacing", "changed_capitals"], 0.5),
}
_encode = json.JSONEncoder(sort_keys=True, default=repr).encode


def make(
    questions: Sequence[Question], limit: int, seed: float, words: Sequence[str] = ()
) -> Iterator[tuple[int, Probe]]:
    """Yield up to `limit` probes, each with its question's index.

    The questions take turns, starting with one of each parameter set. A question's probes depend
    only on it, the seed and the words, so a new question does not alter those of the others.
    """
    return islice(_in_turn(questions, float(seed), words), max(limit, 0))


def _in_turn(
    questions: Sequence[Question], seed: float, words: Sequence[str]
) -> Iterator[tuple[int, Probe]]:
    waiting: deque[tuple[int, Iterator[Probe]]] = deque()
    for index in _order(questions, seed):
        probes = _probes_of(questions[index], seed, words)
        yield index, next(probes)
        waiting.append((index, probes))
    while waiting:
        index, probes = waiting.popleft()
        probe = next(probes, None)
        if probe is not None:
            yield index, probe
            waiting.append((index, probes))


def _order(questions: Sequence[Question], seed: float) -> list[int]:
    """Shuffle the questions, and bring forward the first of each parameter set."""
    indices = list(range(len(questions)))
    random.Random(repr(seed)).shuffle(indices)
    firsts: dict[str, int] = {}
    others = []
    for index in indices:
        params = {**questions[index].params, "symbols": None, "cases": None}
        if firsts.setdefault(_encode(params), index) != index:
            others.append(index)
    return [*firsts.values(), *others]


def _probes_of(question: Question, seed: float, words: Sequence[str]) -> Iterator[Probe]:
    """A question's distinct probes. There is always at least one."""
    if question.answer is None:
        yield Probe("", "blank")
        return
    yield Probe(question.answer, "answer")

    from regrade.probes.variants import respellings_of, variants_of

    digest = hashlib.sha256(_encode([seed, question.answer, dict(question.params)]).encode())
    chance = random.Random(digest.digest())
    seen = {_encode(question.answer)}

    def unseen(probes: list[Probe]) -> Iterator[Probe]:
        for probe in _mixed(probes, chance):
            key = _encode(probe.response)
            if key not in seen:
                seen.add(key)
                yield probe

    variants = variants_of(question, words, chance)
    yield from unseen(variants)
    # Then each variant in other notation, since faults often need two things at once.
    for variant in _mixed(variants, chance):
        respelt = respellings_of(variant, question)
        yield from islice(unseen(respelt), 3)


def _mixed(probes: list[Probe], chance: random.Random) -> list[Probe]:
    """Shuffle so that each kind comes at a steady rate, in proportion to its weight."""
    by_kind = defaultdict(list)
    for probe in probes:
        by_kind[probe.kind].append(probe)
    timed = []
    for kind, same in by_kind.items():
        chance.shuffle(same)
        start = chance.random()
        timed += [((start + turn) / _WEIGHTS.get(kind, 1), each) for turn, each in enumerate(same)]
    return [probe for _, probe in sorted(timed, key=lambda pair: pair[0])]
