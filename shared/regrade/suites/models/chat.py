"""Any server that speaks OpenAI's Chat Completions API."""

import os
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from regrade.engine import http
from regrade.engine.access import Endpoint
from regrade.errors import TargetError, UsageError
from regrade.inputs import jsontext
from regrade.suites.models.items import Completion, Prompt, Response, ToolCall

OPENAI_URL = "https://api.openai.com/v1"
_PATH = "/chat/completions"


class _Part(Struct):
    type: str
    text: str = ""
    thinking: Any = None


class _Function(Struct):
    name: str
    arguments: Any = None


class _ToolCall(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None
    # Servers differ in what they call a model's thinking.
    reasoning_content: Any = None
    reasoning: Any = None


class _Logprobs(Struct):
    content: list[dict[str, Any]] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Reply(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None
    model: str | None = None


class _Error(Struct):
    code: str
    param: str


class _Refusal(Struct):
    error: _Error


def role_of(provider: str) -> str:
    return "target" if provider == "openai" else provider


def endpoint_for(provider: str, given: Endpoint | None) -> Endpoint:
    """Complete what the flags gave from PROVIDER_BASE_URL and PROVIDER_API_KEY."""
    prefix = provider.upper()
    key = os.environ.get(f"{prefix}_API_KEY", "").strip()
    url = (given and given.url) or os.environ.get(f"{prefix}_BASE_URL", "").strip()
    if not url and provider == "openai":
        if not key:
            raise UsageError("base_url: give --base_url, or set OPENAI_API_KEY to use OpenAI")
        url = OPENAI_URL
    if not url:
        raise UsageError(f"sut: {provider}:MODEL needs {prefix}_BASE_URL; or use openai:MODEL")
    headers = dict(given.headers) if given else {}
    if key and "authorization" not in map(str.lower, headers) and not _has_login(url):
        headers["Authorization"] = f"Bearer {key}"
    return Endpoint(url, headers)


def _has_login(url: str) -> bool:
    return "@" in url.partition("//")[2].partition("/")[0]


class ChatServer:
    def __init__(self, model: str, endpoint: Endpoint, client: http.Http) -> None:
        parts = urlsplit(endpoint.url)
        self.url = parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
        self._model = model
        self._headers = {**http.JSON_HEADERS, **endpoint.headers}
        self._http = client
        self._limit_name = "max_tokens"

    async def ask(self, prompt: Prompt) -> tuple[Response, float]:
        response = await self._post(prompt)
        if _unsupported(response) == "max_tokens":
            # Reasoning models take only the new name, and some other servers only the old.
            self._limit_name = "max_completion_tokens"
            response = await self._post(prompt)
        name = _unsupported(response)
        if name:
            # Not dropped for the user: replies at temperature 0 are merged, and others must not be.
            message = f"The model does not take this {name}; leave it out with --param {name}=null."
            raise TargetError(
                "HTTP Error", message, status_code=400, response_text=response.excerpt()
            )
        try:
            reply = msgspec.convert(response.json(), _Reply)
        except msgspec.ValidationError as error:
            message = f"The reply is not a chat completion: {error}"
            raise TargetError(
                "Malformed Reply", message, response_text=response.excerpt()
            ) from None
        usage = reply.usage or _Usage()
        completions = [_completion(choice) for choice in reply.choices]
        tokens = (usage.prompt_tokens, usage.completion_tokens)
        return Response(completions, *tokens, model=reply.model or ""), response.ms

    async def _post(self, prompt: Prompt) -> http.Response:
        body = {"model": self._model, "messages": prompt.as_messages(), **prompt.options}
        if "max_tokens" in body:
            body.setdefault(self._limit_name, body.pop("max_tokens"))
        return await self._http.request(
            "POST", self.url, msgspec.json.encode(body), self._headers, retry_after=_retry_after
        )


def _unsupported(response: http.Response) -> str | None:
    """The parameter that OpenAI says this model does not take, or not with that value."""
    if response.status != 400:
        return None
    try:
        error = msgspec.json.decode(response.body, type=_Refusal).error
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    refused = error.code in ("unsupported_parameter", "unsupported_value")
    return error.param if refused and error.param.isidentifier() else None


def _retry_after(response: http.Response) -> http.Retry | None:
    # OpenAI asks for a retry after a 500, and also answers 429 when the credit is spent.
    if response.status == 429 and b"insufficient_quota" in response.body:
        return None
    return http.standard_retry(
        response._replace(status=503) if response.status == 500 else response
    )


def _completion(choice: _Choice) -> Completion:
    message = choice.message
    text, thoughts = message.content, [message.reasoning_content or message.reasoning]
    if isinstance(text, list):
        thoughts += [part.thinking for part in text if part.type == "thinking"]
        text = "".join(part.text for part in text if part.type == "text")
    return Completion(
        text or message.refusal or "",
        choice.finish_reason,
        (choice.logprobs or _Logprobs()).content,
        thinking="\n".join(jsontext.as_text(each) for each in thoughts if each),
        tool_calls=[_tool_call(each) for each in message.tool_calls or ()],
    )


def _tool_call(call: _ToolCall) -> ToolCall:
    arguments = call.function.arguments
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            parsed = msgspec.json.decode(arguments)
            jsontext.check_depth(parsed)
            arguments = parsed
    return ToolCall(call.function.name, arguments, call.id or "")
