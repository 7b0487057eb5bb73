"""A grader at a URL."""

from regrade.engine.access import Endpoint
from regrade.engine.http import Http
from regrade.suites.replay.graders.base import GraderReply
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request
from regrade.suites.replay.wires import Wire

KEPT_BODY_BYTES = 20_000


class HttpGrader:
    def __init__(self, endpoint: Endpoint, wire: Wire, http: Http) -> None:
        self._url = wire.url(endpoint.url)
        self._headers = {**wire.headers, **endpoint.headers}
        self._wire, self._http = wire, http

    async def ask(self, request: Request) -> GraderReply:
        body = self._wire.body(request)
        refusal = self._wire.refusal(body)
        if refusal:
            return GraderReply(Marking.malformed("Schema Validation Error", refusal))
        response = await self._http.request("POST", self._url, body.encode(), self._headers)
        marking = self._wire.marking(response)
        if marking.kind != "malformed":
            return GraderReply(marking, response.ms)
        kept = response.body[:KEPT_BODY_BYTES].decode(errors="replace")
        return GraderReply(marking, response.ms, kept)
