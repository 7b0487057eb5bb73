"""A JSON body in which `"$response"`, `"$answer"` and `"$params"` stand for a request's values."""

import re
from typing import Any, NamedTuple

import msgspec

from regrade.inputs import jsontext
from regrade.inputs.spelling import did_you_mean
from regrade.suites.replay.request import Request
from regrade.suites.replay.wires import paths

NAMES = ("response", "answer", "params")
_WHOLE = re.compile(r"\$([A-Za-z]\w*)(?:\.([^\s$]+))?")
_WITHIN = re.compile(rf"(?:\$\{{?|\{{\{{\s*)(?:{'|'.join(NAMES)})\b")
_ABSENT = object()


class _Slot(NamedTuple):
    name: str
    path: paths.JsonPath

    def value(self, request: Request) -> Any:
        text = getattr(request, self.name)
        if not self.path:
            return msgspec.Raw(text)
        return paths.find(jsontext.parse_exact(text), self.path, _ABSENT)


class BodyTemplate:
    def __init__(self, given: str | dict[str, Any]) -> None:
        """Read JSON text, or a table. A mistake in it is a `ValueError`."""
        try:
            parsed = jsontext.parse_exact(given) if isinstance(given, str) else given
        except (ValueError, RecursionError) as error:
            raise ValueError(f'expected JSON, such as {{"x": "$response"}} ({error})') from None
        jsontext.check_depth(parsed)
        self._used: set[str] = set()
        self.param_paths: set[paths.JsonPath] = set()
        """What it takes from the parameters. An empty path is all of them."""
        self._shape = self._with_slots(parsed)
        if "response" not in self._used:
            raise ValueError('it has no "$response", so no student\'s response would be sent')

    def filled(self, request: Request) -> str:
        """The body of one request. A key whose value the request lacks is left out."""
        return jsontext.exact(_or_null(_filled(self._shape, request)))

    def _with_slots(self, node: Any) -> Any:
        if isinstance(node, dict):
            return {_plain(key): self._with_slots(value) for key, value in node.items()}
        if isinstance(node, list):
            return [self._with_slots(item) for item in node]
        if not isinstance(node, str):
            return node
        whole = _WHOLE.fullmatch(node)
        if not whole:
            return _plain(node)
        name = whole[1]
        if name not in NAMES:
            hint = did_you_mean(name, list(NAMES)) or "; use $response, $answer or $params"
            raise ValueError(f"there is no ${name}{hint}")
        self._used.add(name)
        path = paths.parse(whole[2] or "")
        if name == "params":
            self.param_paths.add(path)
        return _Slot(name, path)


def _plain(text: str) -> str:
    if text.startswith("$$"):
        return text[1:]
    if _WITHIN.search(text):
        raise ValueError(
            'a value is never pasted into text or a key; write it as a whole string: "$response"'
        )
    return text


def _filled(node: Any, request: Request) -> Any:
    if isinstance(node, _Slot):
        return node.value(request)
    if isinstance(node, list):
        return [_or_null(_filled(item, request)) for item in node]
    if isinstance(node, dict):
        values = {key: _filled(value, request) for key, value in node.items()}
        return {key: value for key, value in values.items() if value is not _ABSENT}
    return node


def _or_null(value: Any) -> Any:
    return None if value is _ABSENT else value
