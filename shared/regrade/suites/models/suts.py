"""What `--sut` can name: a registered key, python:FILE.py:NAME, or PROVIDER:MODEL."""

import re
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from regrade.engine.pace import Pace
from regrade.errors import TargetError, UsageError
from regrade.host import python
from regrade.suites.models import base
from regrade.suites.models.items import Completion, Prompt, Response
from regrade.suites.models.registry import SUTS

CHAT_CAPABILITIES = (
    base.AcceptsTextPrompt,
    base.AcceptsChatPrompt,
    base.ProducesPerTokenLogProbabilities,
)


def served(spec: str) -> tuple[str, str] | None:
    """The provider and the model, if the SUT is reached over HTTP."""
    if ":" not in spec or spec.startswith(python.PREFIX):
        return None
    provider, _, model = spec.partition(":")
    if not re.fullmatch(r"[A-Za-z]\w*", provider) or not model.strip():
        raise UsageError(f"sut: expected a key, openai:MODEL or python:FILE.py:NAME, got {spec!r}")
    return provider.lower(), model


def load(spec: str, folder: Path) -> Any:
    """A SUT written in Python: a `SUT`, or a function of the prompt's text."""
    if not spec.startswith(python.PREFIX):
        sut = SUTS.make(spec)
    else:
        with python.users_code(f"sut {spec}"):
            sut = python.load_named(spec, folder, "sut")
            sut = sut() if isinstance(sut, type) else sut
    if not isinstance(sut, base.SUT) and not callable(sut):
        raise UsageError(f"sut {spec}: expected a function or a SUT, got {sut!r:.80}")
    return sut


def capabilities(sut: Any) -> Collection[str]:
    return sut.capabilities if isinstance(sut, base.SUT) else base.SUT.capabilities


def needs(prompt: Prompt, overrides: Mapping[str, Any]) -> set[str]:
    needed = {base.AcceptsChatPrompt if prompt.messages else base.AcceptsTextPrompt}
    if overrides.get("logprobs", prompt.options.get("logprobs")):
        needed.add(base.ProducesPerTokenLogProbabilities)
    return needed


class InProcess:
    url = ""

    def __init__(self, sut: Any, pace: Pace, seconds: float) -> None:
        self._sut = sut
        self._pace = pace
        self._seconds = seconds

    async def ask(self, prompt: Prompt) -> tuple[Response, float]:
        if isinstance(self._sut, base.SUT):
            answer, ms = await self._call(self._sut.complete, prompt)
            return _response(answer), ms
        count = prompt.options.get("n", 1)
        answers = [await self._call(self._sut, prompt.text) for _ in range(count)]
        answer = answers[0][0] if count == 1 else [text for text, _ in answers]
        return _response(answer), sum(ms for _, ms in answers)

    async def _call(self, function: Callable[..., Any], argument: Any) -> tuple[Any, float]:
        await self._pace.enter()
        began = time.perf_counter()
        try:
            answer = await python.call(function, argument, seconds=self._seconds)
        finally:
            seconds = time.perf_counter() - began
            self._pace.leave(seconds, False)
        return answer, seconds * 1000


def _response(answer: Any) -> Response:
    if isinstance(answer, Response):
        # Its fields are the user's word, and reports rely on their types.
        return msgspec.convert(msgspec.to_builtins(answer), Response)
    texts = answer if isinstance(answer, list | tuple) else [answer]
    if not all(isinstance(text, str) for text in texts):
        raise TargetError("Malformed Reply", f"Expected text, got {answer!r:.80}.")
    return Response([Completion(str(text)) for text in texts])
