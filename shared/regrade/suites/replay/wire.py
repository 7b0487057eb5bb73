"""Requests in the legacy and muEd formats. Bodies are JSON text, so values arrive as stored."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit, urlunsplit

from regrade.inputs import jsontext
from regrade.suites.replay.settings import ApiMode


class Parts(NamedTuple):
    response: Any
    answer: Any
    params: dict[str, Any]


def body(mode: ApiMode, response: str, answer: str, params: str) -> str:
    """Each argument is JSON text."""
    if mode == "legacy":
        return f'{{"response":{response},"answer":{answer},"params":{params}}}'
    task = f'"task":{{"title":"Evaluation Task","referenceSolution":{{"value":{answer}}}}},'
    return (
        f'{{"submission":{{"type":"OTHER","content":{{"value":{response}}}}},'
        f'{"" if answer == "null" else task}"configuration":{{"params":{params}}}}}'
    )


def parts(payload: Any) -> Parts:
    """Take apart a parsed body of either format."""
    if "submission" not in payload:
        return Parts(payload.get("response"), payload.get("answer"), payload.get("params") or {})
    return Parts(
        payload["submission"]["content"].get("value"),
        payload.get("task", {}).get("referenceSolution", {}).get("value"),
        payload.get("configuration", {}).get("params") or {},
    )


def param_set(params: dict[str, Any]) -> str:
    """The label of the settings that a request shares with other response areas."""
    return jsontext.canonical({k: v for k, v in params.items() if k not in ("symbols", "cases")})


def url(mode: ApiMode, endpoint: str) -> str:
    if mode == "legacy":
        return endpoint
    split = urlsplit(endpoint)
    path = split.path.rstrip("/").removesuffix("/evaluate") + "/evaluate"
    return urlunsplit(split._replace(path=path))
