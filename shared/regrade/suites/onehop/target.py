"""Sends a query, and keeps of the reply only what reports need."""

from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import astuple

from regrade.engine.access import Access
from regrade.engine.http import JSON_HEADERS, RETRY_STATUSES, Http, Response
from regrade.engine.model import Finding, Job, Outcome, Record
from regrade.engine.suite import Reply
from regrade.errors import TargetError
from regrade.inputs import jsontext
from regrade.suites.onehop import judge, trapi
from regrade.suites.onehop.biolink import Biolink
from regrade.suites.onehop.lookups import LOOKUP_FAILED
from regrade.suites.onehop.model import SCHEMA_NOT_CHECKED, Check, Kept, Message, Query
from regrade.suites.onehop.schema import Schemas
from regrade.suites.onehop.settings import OneHopSettings

MAX_KEPT_BYTES = 1_000_000
ITEMS_OF_LARGE_REPLY = 25
MAX_TEXT_CHARS = 500


class Service:
    def __init__(
        self, settings: OneHopSettings, access: Access, http: Http, model: Biolink
    ) -> None:
        self._settings, self._access, self._http, self._model = settings, access, http, model
        self._schemas = Schemas(settings, http)

    async def call(self, job: Job[Query, Check]) -> Reply:
        """Also examines the reply, so that its megabytes are let go at once and never stored."""
        query = job.request
        if query.fault:
            raise TargetError(*query.fault)
        response = await self._send(query)
        checks = {record.id: record.expected for record in job.records}
        document, version = None, query.trapi_version
        try:
            document = _parsed(response)
            version = version or _storable(str(document.get("schema_version") or ""))
            examiner = judge.Judge(_shaped(document), version, self._model, self._settings)
            common = await self._schema_messages(document, version)
            said = {key: [*examiner.messages(check), *common] for key, check in checks.items()}
        except _Unusable as unusable:
            said = {key: [Message(unusable.args[0], "global", unusable.args[1])] for key in checks}
        kept = Kept(response.status, version)
        for key, messages in said.items():
            kept.messages[key] = [Message(*map(_storable, astuple(each))) for each in messages]
        if any(message.fails for messages in said.values() for message in messages):
            kept.text, kept.abridged = _evidence(response.body, document)
        return Reply(kept, response.ms)

    def judge(self, job: Job[Query, Check], record: Record[Check], reply: Kept) -> Outcome:
        check = record.expected
        messages = sorted([*reply.messages[record.id], *check.warnings], key=lambda m: not m.fails)
        codes = {message.code for message in messages if message.fails}
        if check.alias_fault and codes and codes <= {judge.MISSING_EDGE, judge.MISSING_BINDING}:
            text = f"The edge is not in the reply, unless under other ids. {check.alias_fault}"
            raise TargetError(LOOKUP_FAILED, text)
        findings = (
            Finding(
                "errors" if m.fails else "warnings", m.code, m.text, {"identifier": m.identifier}
            )
            for m in messages
        )
        return Outcome("failed" if codes else "passed", tuple(findings))

    async def _send(self, query: Query) -> Response:
        url, headers = query.url, JSON_HEADERS
        if not url:
            target = self._access["target"]
            url, headers = target.url, {**headers, **target.headers}
        base, mark, parameters = url.partition("?")
        response = await self._http.request(
            "POST",
            base.rstrip("/").removesuffix("/query") + "/query" + mark + parameters,
            msgspec.json.encode(query.body),
            headers,
            max_bytes=self._settings.max_reply_mb * 1_000_000,
        )
        if response.status in RETRY_STATUSES:
            raise response.http_error()
        return response

    async def _schema_messages(self, document: Any, version: str) -> list[Message]:
        checker = await self._schemas.checker(version)
        if isinstance(checker, str):
            return [Message(SCHEMA_NOT_CHECKED, version or "global", checker)]
        if problem := checker(document):
            return [Message("critical.trapi.validation", version, f"TRAPI {version}: {problem}")]
        return []


class _Unusable(Exception):
    """A code and a sentence: there is a reply, but nothing in it to judge."""


def _parsed(response: Response) -> dict[str, Any]:
    if response.status != 200:
        text = f"It answered with status {response.status}: {response.excerpt()}"
        raise _Unusable("critical.trapi.response.unexpected_http_code", text)
    try:
        document = jsontext.parse(response.body)
    except ValueError as error:
        raise _Unusable("critical.trapi.validation", f"The reply is not JSON: {error}") from None
    if not isinstance(document, dict) or not document:
        raise _Unusable("error.trapi.response.empty", "The reply holds no TRAPI message.")
    return document


def _shaped(document: Any) -> trapi.Response:
    try:
        return trapi.Response(document)
    except ValueError as error:
        raise _Unusable("critical.trapi.validation", f"The reply is not TRAPI: {error}") from None


def _storable(text: str) -> str:
    return text[:MAX_TEXT_CHARS].encode(errors="backslashreplace").decode()


def _evidence(body: bytes, document: Any) -> tuple[str, bool]:
    """The reply's text, and whether it had to be abridged."""
    abridged = len(body) > MAX_KEPT_BYTES
    if abridged and document:
        body = jsontext.canonical(_abridged(document)).encode()
    return body[:MAX_KEPT_BYTES].decode(errors="replace"), abridged


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _abridged(v) for k, v in islice(value.items(), ITEMS_OF_LARGE_REPLY)}
    if isinstance(value, list):
        return [_abridged(item) for item in value[:ITEMS_OF_LARGE_REPLY]]
    return value
