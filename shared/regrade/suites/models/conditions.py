"""Conditions such as `score>=0.5`, on an item's measurements or on a test's results."""

import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|==|!=|<|>|=)\s*(-?\d*\.?\d+(?:e-?\d+)?)\s*")
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}


class Condition(NamedTuple):
    flag: str
    name: str
    sign: str
    limit: float

    @classmethod
    def read(cls, flag: str, text: str) -> "Condition":
        """Raise `ValueError` for text that is not a condition."""
        match = _CONDITION.fullmatch(text)
        if not match:
            raise ValueError(f"{flag}: expected a condition such as 'score>=0.5', got {text!r}")
        return cls(flag, match[1], match[2], float(match[3]))

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Raise `LookupError` if no number has the condition's name."""
        numbers = [name for name, value in values.items() if isinstance(value, int | float)]
        if self.name not in numbers:
            raise LookupError(f"--{self.flag} names {self.name!r}; there are: {', '.join(numbers)}")
        return bool(_OPERATORS[self.sign](values[self.name], self.limit))

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.limit:.15g}"


def flattened(results: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested results, under a name such as `by_topic.algebra.mean`."""
    for name, value in results.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
