"""Any JSON grader's format, as the `[wire]` table of regrade.toml describes it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from regrade.engine.http import JSON_HEADERS, Response
from regrade.engine.settings import about, validate
from regrade.errors import UsageError
from regrade.inputs import jsontext
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request
from regrade.suites.replay.wires import paths
from regrade.suites.replay.wires.body_template import BodyTemplate
from regrade.suites.replay.wires.errors import MAX_POINTS, MISSING_FIELD
from regrade.suites.replay.wires.settings import WireSettings

T = TypeVar("T")

# Any other status is about the key, the address or the server, and not about the response.
EXCEPTION_STATUSES = (400, 422, 500)


class WireTable(Struct, kw_only=True):
    body: str | dict[str, Any]
    mark: str
    out_of: Annotated[
        float,
        Meta(ge=1 / MAX_POINTS, le=MAX_POINTS),
        about("full marks", expects="a number above 0"),
    ] = 1.0
    feedback: str | None = None
    error: str | None = None


class TemplateWire:
    headers = JSON_HEADERS

    def __init__(self, settings: WireSettings) -> None:
        if settings.wire is None:
            raise UsageError("api_mode: template needs a [wire] table in regrade.toml")
        try:
            self._table = validate(settings.wire, WireTable)
        except UsageError as error:
            raise UsageError(f"wire: {error}") from None
        self._body = self._read("body", BodyTemplate)
        self._paths = {
            key: self._read(key, paths.parse)
            for key in ("mark", "feedback", "error")
            if getattr(self._table, key) is not None
        }
        if len(set(self._paths.values())) < len(self._paths):
            raise UsageError("wire: mark, feedback and error each need a path of their own")

    def url(self, endpoint: str) -> str:
        return endpoint

    def body(self, request: Request) -> str:
        return self._body.filled(request)

    def refusal(self, body: str) -> str | None:
        return None

    def marking(self, response: Response) -> Marking:
        if response.status in EXCEPTION_STATUSES and not response.overloaded:
            with suppress(ValueError):
                if error := self._found("error", jsontext.parse_reply(response.body)):
                    return Marking.exception(jsontext.as_text(error))
        reply = response.json()
        mark, error = self._found("mark", reply), self._found("error", reply)
        if error and mark:
            return Marking.malformed(MISSING_FIELD, "The reply has both a mark and an error.")
        if error:
            return Marking.exception(jsontext.as_text(error))
        if not (isinstance(mark, int | float) and abs(mark) < MAX_POINTS):
            message = f"The reply has no number, true or false at {self._table.mark!r}."
            return Marking.malformed(MISSING_FIELD, message)
        true_or_false = isinstance(mark, bool)
        return Marking(
            "verdict",
            float(mark) if true_or_false else mark / self._table.out_of,
            true_or_false=true_or_false,
            feedback=self._found("feedback", reply),
            fields=dict(paths.beside(reply, self._paths.values())),
        )

    def check_params(self, sampled: Iterable[str]) -> None:
        """Refuse a parameter that no request has while another goes unsent: it may be a slip."""
        absent, present = set(self._body.param_paths), set()
        for params in map(jsontext.parse_exact, sampled):
            absent = {path for path in absent if paths.find(params, path) is None}
            present |= {name for name, value in params.items() if value not in (None, {}, [])}
        sent = self._body.param_paths - absent
        unsent = sorted(present - {path[0] for path in sent if path})
        if absent and unsent and () not in sent:
            raise UsageError(
                f"wire: body: no sampled request has $params.{'.'.join(min(absent))}, and"
                f" {', '.join(unsent[:10])} would go unsent. Mend the name, or remove it."
            )

    def _found(self, key: str, reply: Any) -> Any:
        return paths.find(reply, self._paths[key]) if key in self._paths else None

    def _read(self, key: str, read: Callable[[Any], T]) -> T:
        try:
            return read(getattr(self._table, key))
        except ValueError as error:
            raise UsageError(f"wire: {key}: {error}") from None
