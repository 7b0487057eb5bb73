"""The settings of a model test. Field names are both the CLI's flags and the cloud's keys."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from regrade.engine.settings import Settings, about
from regrade.errors import UsageError

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|==|!=|<|>|=)\s*(-?\d*\.?\d+(?:e-?\d+)?)\s*")
_OPERATORS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "=": "eq", "==": "eq", "!=": "ne"}
# Client libraries take these beside the parameters. Here they would be sent, ignored and stored.
_NOT_PARAMETERS = {
    **dict.fromkeys(("model", "messages", "stream"), "regrade sets it"),
    **dict.fromkeys(("base_url", "api_base"), "give base_url as a setting of its own"),
    **dict.fromkeys(("headers", "extra_headers"), "give headers as a setting of their own"),
    "api_key": "set OPENAI_API_KEY",
    "extra_body": "give each of its keys as a parameter",
}


class ModelSettings(Settings, kw_only=True):
    sut: Annotated[
        list[str],
        about("what to test: a key, openai:MODEL or python:FILE.py:FUNCTION; several are compared"),
    ] = []
    test: Annotated[str | None, about("the key of a test written in Python")] = None
    pass_if: Annotated[
        list[str], about("with --test, when an item passes, as in 'score>=0.5'")
    ] = []
    dataset: Annotated[str | None, about("a JSON Lines or CSV file of prompts and answers")] = None
    prompt_field: Annotated[str, about("the dataset's column of prompts")] = "prompt"
    answer_field: Annotated[str, about("the dataset's column of answers")] = "answer"
    id_field: Annotated[
        str | None, about("the dataset's column of ids (default: a hash of the prompt)")
    ] = None
    same_answer: Annotated[
        str | None, about("one answer, pattern or schema for every row, instead of a column")
    ] = None
    judge: Annotated[
        Literal["exact", "contains", "number", "regex", "json-schema"],
        about(
            "exact, contains, number, regex or json-schema",
            expects="exact, contains, number, regex or json-schema",
        ),
    ] = "exact"
    ignore_case: Annotated[bool, about("for the judges exact, contains and regex")] = False
    system_prompt: Annotated[str | None, about("sent before each of the dataset's prompts")] = None
    temperature: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        about("for every prompt (default: the prompt's own, or 0)", expects="a number from 0"),
    ] = None
    max_tokens: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        about("the longest reply, in tokens", expects="a whole number from 1"),
    ] = None
    params: dict[str, Any] = {}
    """More completion parameters. One that is None is not sent."""
    repeat: Annotated[
        int,
        Meta(ge=1, le=1000),
        about("ask each item this many times", expects="a whole number from 1 to 1000"),
    ] = 1
    max_test_items: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        about("use a fixed random sample of this many items", expects="a whole number from 1"),
    ] = None
    cache_version: Annotated[
        str | None, about("reuse replies saved under this version; change it when the model does")
    ] = None
    refresh_data: Annotated[bool, about("download the test's data again")] = False
    data_dir: Annotated[
        str | None, about("where data and cached replies are kept (default: under $REGRADE_HOME)")
    ] = None
    plugins: dict[str, str] = {}
    """The SHA-256 of each local Python file that the run loads, by path."""
    folder: str = ""
    """What a python: SUT's path is relative to, since resuming may happen elsewhere."""
    rows: list[dict[str, Any]] | None = None
    """The dataset itself, for the cloud. `dataset` is then only its name."""
    pytest_name: str | None = None
    """Set when pytest supplies the items and judges the replies."""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.test, self.dataset, self.pytest_name))) != 1:
            raise ValueError("give either --test KEY or --dataset FILE; --list shows the keys")
        if not self.sut:
            raise ValueError("sut: say what to test, as in --sut openai:MODEL")
        if len(set(self.sut)) < len(self.sut):
            raise ValueError("sut: one is given twice; --repeat asks again")
        if self.pass_if and not self.test:
            raise ValueError("pass_if: it goes with --test; a dataset has --judge")
        if self.test and (self.system_prompt or self.same_answer or self.judge != "exact"):
            raise ValueError("judge, same_answer and system_prompt go with --dataset, not --test")
        if self.cache_version and not self.data_dir:
            raise ValueError("cache_version: the cache needs a data_dir")
        check_parameters(self.params)
        for text in self.pass_if:
            condition(text)

    @property
    def options(self) -> dict[str, Any]:
        """The completion parameters that override each prompt's own."""
        flags = {"temperature": self.temperature, "max_tokens": self.max_tokens}
        return {name: value for name, value in flags.items() if value is not None} | self.params


def check_parameters(options: Mapping[str, Any]) -> None:
    for name in options:
        if advice := _NOT_PARAMETERS.get(name):
            raise UsageError(f"{name} cannot be given as a completion parameter; {advice}")


def condition(text: str) -> Callable[[Mapping[str, float]], bool]:
    if not (match := _CONDITION.fullmatch(text)):
        raise ValueError(f"pass_if: expected a condition such as 'score>=0.5', got {text!r}")
    name, compare, limit = match[1], getattr(operator, _OPERATORS[match[2]]), float(match[3])

    def holds(measurements: Mapping[str, float]) -> bool:
        if name not in measurements:
            raise LookupError(f"--pass_if names {name!r}; measured: {', '.join(measurements)}")
        return bool(compare(measurements[name], limit))

    return holds
