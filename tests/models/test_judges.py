import json
import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import FormatChecker

from regrade.engine.gate import wilson
from regrade.models import last_number
from regrade.suites.models import judges
from regrade.suites.models.intervals import clustered_wilson
from regrade.suites.models.judges import check_for
from tests.models.support import asked, completion
from tests.support.needs import reference_data

NUMBERS = {
    "3 + 4 = 7.": 7,
    "#### 2,125": 2125,
    "It costs $1,234,567.50!": "1234567.5",
    "so -5 degrees": -5,
    "a loss of -$5": -5,
    "x = \u22123": -3,
    "10-3": 3,
    "pages 5\u20137": 7,
    "about .5": "0.5",
    "the end...5": 5,
    "**18**": 18,
    "1, 2, 3": 3,
    "70 000": 70000,
    "70\u202f000": 70000,
    "in 2020 100 came": 100,
    "1'000": 1000,
    "12,34,567": 1234567,
    r"\boxed{70{,}000}": 70000,
    r"-\frac{1}{2}": "-0.5",
    r"\frac{-3}{4}": "-0.75",
    "3/4": "0.75",
    "1.5E+03": 1500,
    "18.00": 18,
    "9007199254740993": 9007199254740993,
}


@pytest.mark.parametrize(("text", "value"), NUMBERS.items())
def test_the_last_number_is_read_exactly(text, value):
    assert last_number(text) == Fraction(value)


@pytest.mark.parametrize(
    "text", ["none", "3,5", "1.234,5", "1.2.3", "0,125", "1/0", "3/4/2020", "1e99999", "9" * 5000]
)
def test_a_doubtful_number_is_not_read_as_its_last_digits(text):
    with pytest.raises(ValueError, match="number"):
        last_number(text)


@given(st.integers(-(10**15), 10**15), st.integers(0, 99))
def test_any_amount_survives_its_separators(whole, cents):
    assert last_number(f"First 12, then {whole:,}.{cents:02}.") == Fraction(f"{whole}.{cents:02}")


@given(st.text("0123456789,./-e' $\\{}x"))
def test_no_text_raises_anything_but_a_value_error(text):
    assert isinstance(check_for("number", "1", False)(text), str)


@pytest.mark.parametrize("unit", ["1", "1,", "1 ", "1 111 ", "-", "\\frac{1"])
def test_a_model_that_repeats_itself_does_not_stall_the_judge(unit):
    assert check_for("number", "7", False)(unit * 50_000)


def test_number_accepts_every_gsm8k_solution_and_none_that_is_off_by_one(evaluate):
    path = reference_data("model-evals/gsm8k_test_first200.jsonl")
    solutions = {r["question"]: r["answer"] for r in map(json.loads, path.read_text().splitlines())}
    assert sum(map(last_number, solutions.values())) == 345_641
    flags = (str(path), "--prompt_field", "question", "--judge", "number")

    def worked(payload):
        return completion(solutions[asked(payload)])

    def wrong(payload):
        text = solutions[asked(payload)]
        return completion(f"{text}, so {last_number(text) + 1}")

    done, _ = evaluate(*flags, answer=worked)
    assert (done.code, done.report["passed"]) == (0, 200)
    assert evaluate(*flags, answer=wrong)[0].report["failed"] == 200


OBJECT = '{"type": "object", "required": ["n"], "properties": {"n": {"type": "number"}}}'


@pytest.mark.parametrize(
    ("judge", "answer", "good", "bad"),
    [
        ("exact", "Paris", " Paris\n", "paris"),
        ("exact", "a\r\nb", "a\nb", "a b"),
        ("contains", "Paris", "It is Paris.", "It is Lyon."),
        ("number", "#### 1,000", "I get 1000.0", "1000, or 999"),
        ("regex", r"^\d+$", "42\n", "about 42"),
        ("json-schema", OBJECT, '{"n": 1}', '{"n": "1"}'),
        ("json-schema", OBJECT, '{"n": 1.5}', '{"n": NaN}'),
        ("json-schema", '{"type": "array"}', "[]", "[" * 5000),
        ("json-schema", '{"format": "date"}', '"2024-02-29"', '"2023-02-29"'),
    ],
    ids=lambda value: value[:12],
)
def test_each_judge_tells_right_from_wrong(judge, answer, good, bad):
    check = check_for(judge, answer, False)
    assert (check(good), bool(check(bad))) == ("", True)


@pytest.mark.parametrize("judge", ["exact", "contains", "regex"])
def test_case_can_be_ignored(judge):
    assert check_for(judge, "Paris", True)("PARIS") == ""
    assert check_for(judge, "Paris", False)("PARIS")


@pytest.mark.parametrize(
    ("reply", "shown"), [("1,200", "1200"), ("-3/4", "-0.75"), ("1e999", "1.0000000000")]
)
def test_a_wrong_number_is_shown(reply, shown):
    assert check_for("number", "2.50", False)(reply).startswith(f"Expected 2.5, got {shown}")


@pytest.mark.parametrize(
    ("judge", "answer", "message"),
    [
        *(("number", each, "spreadsheet") for each in ("(7)", "$(1,200.50)", "7-", "4-Mar")),
        ("exact", "#N/A", "spreadsheet"),
        ("exact", " ", "empty"),
        ("json-schema", "[]", "expected an object"),
        ("json-schema", '{"$schema": [1], "type": "number"}', "must be a URL"),
        ("json-schema", '{"name": "Al"}', "any reply"),
    ],
)
def test_an_answer_that_would_mislead_the_judge_is_refused(judge, answer, message):
    with pytest.raises(ValueError, match=message):
        check_for(judge, answer, False)


def test_a_format_is_checked_or_refused_but_never_passed_over(monkeypatch):
    monkeypatch.delitem(FormatChecker.checkers, "date-time", raising=False)
    with pytest.raises(ValueError, match="date-time needs: pip install"):
        check_for("json-schema", '{"items": {"format": "date-time"}}', False)
    draft4 = '{"$schema": "http://json-schema.org/draft-04/schema#", "format": "uuid"}'
    assert check_for("json-schema", draft4, False)('"no"') == "At $: 'no' is not a 'uuid'"
    assert check_for("json-schema", '{"type": "integer", "format": "int32"}', False)("1") == ""


def test_a_schema_cannot_read_a_file(evaluate, tmp_path):
    (tmp_path / "anything.json").write_text("{}")
    schema = {"$ref": (tmp_path / "anything.json").as_uri()}
    done, _ = evaluate([("1", schema)], "--judge", "json-schema")
    assert (done.code, done.report["errored"]) == (3, 1)


def test_without_repeats_the_interval_is_wilsons():
    assert clustered_wilson([(1, 1)] * 7 + [(0, 1)] * 3) == pytest.approx(wilson(7, 10))


@pytest.mark.parametrize("right", [0, 7, 10])
def test_repeats_that_always_agree_do_not_narrow_the_interval(right):
    clusters = [(50, 50)] * right + [(0, 50)] * (10 - right)
    assert clustered_wilson(clusters) == pytest.approx(wilson(right, 10))


@pytest.mark.parametrize(("a", "b"), [(0.2, 0.2), (1, 1), (2, 0.5), (30, 30)])
def test_the_interval_covers_the_true_rate_95_times_in_100(a, b):
    chance, covered, trials = random.Random(1), 0, 600
    for _ in range(trials):
        skills = [chance.betavariate(a, b) for _ in range(40)]
        clusters = [(sum(chance.random() < p for _ in range(8)), 8) for p in skills]
        low, high = clustered_wilson(clusters)
        covered += low <= a / (a + b) <= high
    assert 0.92 <= covered / trials <= 0.985


def test_a_pattern_that_backtracks_without_end_is_cut_off(monkeypatch):
    monkeypatch.setattr(judges, "REGEX_SECONDS", 0.02)
    with pytest.raises(TimeoutError):
        check_for("regex", r"^(a|aa)+$", False)("a" * 200 + "b")
