"""What a grader is asked, in no wire's format. Values are JSON text, so nothing alters them."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from regrade.inputs import jsontext


class Values(NamedTuple):
    """A request, parsed."""

    response: Any
    answer: Any
    params: dict[str, Any]


class Params(NamedTuple):
    """A request's parameters, with what is worked out once for all requests that share them."""

    text: str
    digest: bytes
    param_set: str

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Params":
        text = jsontext.exact(params, sort_keys=True)
        return cls(text, _digest(text), param_set(json.loads(text)))


class Request(Struct, frozen=True, array_like=True, gc=False):
    response: str
    """What the student gave."""
    answer: str
    """What the teacher gave as right."""
    params: str

    @classmethod
    def of(cls, response: Any, answer: Any, params: Mapping[str, Any]) -> "Request":
        """Make a request of JSON values."""
        exact = jsontext.exact
        return cls(exact(response), exact(answer), exact(params, sort_keys=True))

    @property
    def key(self) -> str:
        """Names the request, in any run and on any wire."""
        return request_key(self.response, self.answer, _digest(self.params))

    @property
    def key_in_any_order(self) -> str:
        """Names it whatever the order of its cases. It is empty with fewer than two."""
        digest = _digest_in_any_order(self.params)
        return request_key(self.response, self.answer, digest) if digest else ""

    def exact(self) -> Values:
        """Parse it so that numbers keep their spelling. Show the values with `text`."""
        return Values(*map(jsontext.parse_exact, (self.response, self.answer, self.params)))

    def plain(self) -> Values:
        """Parse it as a grader written in Python would."""
        return Values(*map(json.loads, (self.response, self.answer, self.params)))


def request_key(response: str, answer: str, params_digest: bytes) -> str:
    """Acceptances are stored under this, so it must never change."""
    return hashlib.sha256(params_digest + f"{response}\n{answer}".encode()).hexdigest()[:32]


def param_set(params: Mapping[str, Any]) -> str:
    """The label of the parameters that a request shares with other response areas."""
    return jsontext.canonical({k: v for k, v in params.items() if k not in ("symbols", "cases")})


def text(value: Any) -> str:
    """One of `Request.exact`'s values, as a person reads it."""
    return value if isinstance(value, str) else jsontext.exact(value)


def quoted(value: Any, most: int = 40) -> str:
    """`text`, cut short and in backticks."""
    shown = text(value)
    if len(shown) > most:
        shown = shown[: most - 3] + "..."
    return f"`{shown}`"


@lru_cache(maxsize=1024)
def _digest(params: str) -> bytes:
    return hashlib.sha256(params.encode()).digest()


@lru_cache(maxsize=8192)
def _digest_in_any_order(params: str) -> bytes:
    parsed = jsontext.parse_exact(params)
    cases = parsed.get("cases")
    if not isinstance(cases, list) or len(cases) < 2:
        return b""
    return _digest(jsontext.exact(parsed | {"cases": sorted(cases, key=jsontext.exact)}))
