"""A grader with bugs that can be switched on, a history for it, and each bug's true cause."""

import json
import math
import random
import re
import zlib
from collections import Counter
from pathlib import Path

import regrade
from tests.support.graders import following, grader_server

LOST, GAINED = "was correct, now incorrect", "was incorrect, now correct"
# What the largest group must say: the change, and each of the words about where.
BUGS = {
    "atol is ignored": (LOST, "`atol"),
    "rtol is read as a percentage": (LOST, "`rtol"),
    "rtol is ten times too wide": (GAINED, "`rtol"),
    "a missing rtol defaults to 50%": (GAINED, "`rtol` is not set"),
    "case_sensitive is ignored": (GAINED, "`case_sensitive=true`"),
    "text is always case-sensitive": (LOST, "capital letter"),
    "ordered is ignored": (GAINED, "`ordered=true`"),
    "the decimal comma is not read": (LOST, "`,`"),
    "strict syntax accepts ^": (GAINED, "`strict=true`", "`^`"),
    "^ is no longer a power": (LOST, "`^`"),
    "square brackets are not read": (LOST, "`[`"),
    "outer spaces are kept": (LOST, "starts or ends with a space"),
    "a pasted minus sign is not read": (LOST, "outside ASCII"),
    "exponents are not read": (LOST, "1e5"),
    "a blank is correct": (GAINED, "blank"),
    "cases are ignored": (LOST, "feedback cases"),
    "aliases are ignored": (LOST, "input symbols"),
    "one area's answer is misread": (LOST, "question q01"),
    "one area accepts anything": (GAINED, "question q02"),
    "the sign is dropped": (GAINED, "`-`"),
    "the legacy engine rejects all": (LOST, '`engine="legacy"`'),
    "a JSON number crashes": ("has no attribute 'strip'", "JSON number"),
    "a fraction crashes": ("could not convert string to float", "`/`"),
    "a renamed parameter crashes": ("'significant_figures'", "`sig_figs"),
    "arrays crash": ("unhashable type", "array"),
    "a module is missing": ("No module named 'sympy'", "not tied to"),
    "long responses time out": ("Task timed out after", "characters long"),
    # They overflow above 400, and this is the nearest that a trait comes.
    "large answers overflow": (LOST, "answer is a number of 100 or more"),
    "answers that end in 0 are cut short": (LOST, "answer ends in `0`"),
}


def rule(bug=None):
    def grade(response, answer, params):
        if bug == "a module is missing":
            raise ImportError("No module named 'sympy'")
        if bug == "a renamed parameter crashes" and "sig_figs" in params:
            raise KeyError("significant_figures")
        correct = _correct(response, answer, params, bug)
        if not correct and bug != "cases are ignored":
            correct = any(case["answer"] == response for case in params["cases"])
        if bug == "the legacy engine rejects all" and params.get("engine") == "legacy":
            correct = False
        return correct, ""

    return grade


def _correct(response, answer, params, bug):
    if bug == "one area's answer is misread" and answer == _AREA_ANSWERS[1]:
        return False
    if bug == "one area accepts anything" and answer == _AREA_ANSWERS[2]:
        return True
    if isinstance(response, list):
        if bug == "arrays crash":
            raise TypeError("unhashable type: 'list'")
        ordered = params.get("ordered") and bug != "ordered is ignored"
        return response == answer if ordered else sorted(response) == sorted(answer)
    if not isinstance(response, str) and bug == "a JSON number crashes":
        raise AttributeError("'float' object has no attribute 'strip'")
    text = str(response)
    if len(text) > 70 and bug == "long responses time out":
        raise TimeoutError(f"Task timed out after {len(text) / 10} seconds")
    if not text.strip():
        return bug == "a blank is correct"
    if text != text.strip() and bug == "outer spaces are kept":
        return False
    if bug != "a pasted minus sign is not read":
        text = text.replace("\u2212", "-")
    compare = _number if _NUMBER.fullmatch(answer) else _word if answer.isalpha() else _formula
    return compare(text.strip(), answer, params, bug)


def _number(text, answer, params, bug):
    if params.get("locale") == "de" and bug != "the decimal comma is not read":
        text = text.replace(",", ".")
    if "/" in text and bug == "a fraction crashes":
        raise ValueError(f"could not convert string to float: {text!r}")
    if "e" in text and bug == "exponents are not read":
        return False
    top, _, bottom = text.partition("/")
    if not _NUMBER.fullmatch(top):
        return False
    value, wanted = float(top) / float(bottom or 1), float(answer)
    if bug == "the sign is dropped" and wanted > 0:
        value = abs(value)
    if bug == "large answers overflow" and wanted > 400:
        return False
    if bug == "answers that end in 0 are cut short" and answer.endswith("0"):
        return False
    rtol = params.get("rtol", 0.5 if bug == "a missing rtol defaults to 50%" else 0)
    rtol *= {"rtol is read as a percentage": 0.01, "rtol is ten times too wide": 10}.get(bug, 1)
    atol = params.get("atol", 0) * (bug != "atol is ignored")
    return math.isclose(value, wanted, rel_tol=rtol or 1e-9, abs_tol=atol)


def _word(text, answer, params, bug):
    sensitive = params.get("case_sensitive") and bug != "case_sensitive is ignored"
    return (text if sensitive or bug == "text is always case-sensitive" else text.lower()) == answer


def _formula(text, answer, params, bug):
    lenient = not params.get("strict") or bug == "strict syntax accepts ^"
    if lenient and bug != "^ is no longer a power":
        text = text.replace("^", "**")
    if bug != "square brackets are not read":
        text = text.replace("[", "(").replace("]", ")")
    for code, symbol in params["symbols"].items() if bug != "aliases are ignored" else ():
        text = text.replace(symbol["aliases"][0], code)
    return text.replace(" ", "") == answer


_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
_AREA_ANSWERS = {1: "(x+901)**2-y", 2: "77.75"}
_WORDS = ("entropy", "torque", "enzyme", "photon", "vector", "alkene", "osmosis", "isotope")


def _area(number, chance):
    """Kinds take turns, so that every history has each; their parameters are drawn at random."""

    def some(**choices):
        drawn = {name: chance.choice(values) for name, values in choices.items()}
        return {name: value for name, value in drawn.items() if value is not None}

    area = {"area": f"q{number:02}", "symbols": {}, "cases": []}
    kind = ("number", "formula", "number", "word", "number", "formula", "array")[number % 7]
    if kind == "number":
        area["answer"] = f"{chance.uniform(-200, 900):.{chance.choice([1, 2])}f}"
        params = some(rtol=[None, 0.02, 0.05], atol=[None, None, 2, 5], locale=[None, "de", "en"])
        params |= some(sig_figs=[None, None, 3, 4])
    elif kind == "formula":
        area["answer"], params = f"(x+{number})**2-y", some(strict=[None, True, False])
        if chance.random() < 0.5:
            area["symbols"] = {"x": {"latex": "x", "aliases": ["ex"]}}
    elif kind == "word":
        area["answer"], params = chance.choice(_WORDS), some(case_sensitive=[None, True, False])
    else:
        area["answer"], params = chance.sample(range(50), 3), some(ordered=[None, True, True])
    area["answer"] = _AREA_ANSWERS.get(number, area["answer"])
    if kind != "array" and chance.random() < 0.3:
        area["cases"] = [{"answer": f"other{number}", "params": {}, "feedback": "", "mark": 1}]
    area["grade_params"] = params | some(engine=[None, None, None, "legacy", "fast"])
    return kind, area


def _attempt(kind, area, chance):
    answer, roll = area["answer"], chance.random()
    if kind == "array":
        return chance.choice([answer, chance.sample(answer, 3), chance.sample(range(50), 3)])
    if roll < 0.03:
        return ""
    if roll < 0.06:
        return "I am not sure, but I think that it might be " * 2 + str(chance.randrange(100))
    if roll < 0.14 and area["cases"]:
        return area["cases"][0]["answer"]
    if kind == "number":
        factor = chance.choice([1, 1, chance.uniform(0.98, 1.02), chance.uniform(0.6, 1.4), -1])
        value = round(float(answer) * factor, 2)
        text = str(value)
        spellings = [text, value, f"{value:.4e}", text.replace(".", ","), f"{2 * value}/2"]
        text = chance.choices(spellings, [10, 1, 2, 2, 1])[0]
    elif kind == "word":
        word = chance.choice([answer, answer, chance.choice(_WORDS)])
        text = chance.choice([word, word, word.title(), word.upper()])
    else:
        text = answer if chance.random() < 0.65 else answer.replace("2-", f"{chance.randrange(9)}+")
        for old, new in (("**", "^"), ("()", "[]"), ("+", " + "), ("x", "ex")):
            if chance.random() < 0.3:
                brackets = text.translate(str.maketrans("()", "[]"))
                text = brackets if old == "()" else text.replace(old, new)
    if isinstance(text, str) and chance.random() < 0.15:
        text = text.replace("-", "\u2212")
    return text + " " if isinstance(text, str) and chance.random() < 0.1 else text


def write_history(path, size, seed, areas=70, drift=0.005):
    """A `drift` share of requests was recorded the other way, as after a teacher's edit."""
    chance = random.Random(seed)
    drawn = [_area(number, chance) for number in range(areas)]
    popularity = [1 / (rank + 10) for rank in range(areas)]
    lines = []
    for number, (kind, area) in enumerate(chance.choices(drawn, popularity, k=size)):
        response = _attempt(kind, area, chance)
        params = {**area["grade_params"], "symbols": area["symbols"], "cases": area["cases"]}
        correct, _ = rule()(response, area["answer"], params)
        drifted = zlib.crc32(f"{seed}{area['area']}{response}".encode()) < drift * 2**32
        lines.append({"id": f"s{number}", "response": response, "grade": correct ^ drifted, **area})
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def misses(folder: Path, size, seed):
    """Replays a history against each bug. Gives the largest group for each that is missed."""
    history = folder / f"history-{size}-{seed}.jsonl"
    write_history(history, size, seed)
    flags = {"from_file": history, "sql_limit": "all", "seed": 0.0, "max_error_threshold": 1.0}
    flags |= {"max_concurrency": 8, "no_recheck": True, "home": folder, "stay_local": True}
    missed = {}
    with grader_server(None) as grader:
        for bug, (what, *where) in BUGS.items():
            grader.answer = following(rule(bug))
            done = regrade.run("replay", eval_function_name="planted", endpoint=grader.url, **flags)
            # The referee splits a cause in two, and puts even one doubted record first.
            sizes = Counter()
            for cause in done.view.summary.causes:
                sizes[cause.what, cause.where] += cause.records
            [((top_what, top_where), records)] = sizes.most_common(1)
            if what not in top_what or not all(words in top_where for words in where):
                missed[bug] = f"{top_what}: {top_where} ({records} of {done.failed})"
    return missed
