"""Asks a grader about one request, outside any run."""

import asyncio
from collections.abc import Mapping
from typing import Any

from regrade.app import orders
from regrade.app.loops import blocking
from regrade.app.options import Options
from regrade.app.running import prepare
from regrade.engine.http import Http
from regrade.engine.scrubbing import Scrubber
from regrade.errors import TargetError
from regrade.suites.replay.graders.choosing import open_graders
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request


@blocking
def ask(
    response: Any, answer: Any, params: Mapping[str, Any] | None = None, **flags: Any
) -> Marking:
    """Mark one response, and store nothing. The keywords name the grader, as for `run`."""
    flags.setdefault("eval_function_name", "grader")
    prepared = prepare("replay", flags, Options.take_from(flags))
    suite = prepared.suite
    access = orders.checked_access(suite, prepared.endpoints)
    request = Request.of(response, answer, {"symbols": {}, "cases": [], **(params or {})})

    async def asked() -> Marking:
        async with Http(suite.settings) as http, open_graders(suite.settings, access, http) as both:
            return (await both.candidate.ask(request)).marking

    try:
        return asyncio.run(asked())
    except TargetError as error:
        scrub = Scrubber(access)
        raise TargetError(error.kind, scrub(str(error)), **scrub(error.details)) from None
