"""Asks a grader about one request, outside any run."""

import asyncio
from collections.abc import Mapping
from typing import Any

from regrade.app import orders
from regrade.app.loops import blocking
from regrade.app.options import FOR_A_RUN, Options
from regrade.app.running import prepare
from regrade.engine.http import Http
from regrade.engine.scrubbing import Scrubber
from regrade.errors import TargetError, UsageError
from regrade.suites.replay.graders.choosing import BASELINE, CANDIDATE, open_graders
from regrade.suites.replay.marking import Marking
from regrade.suites.replay.request import Request

_FOR_A_COMPARISON = (*BASELINE.keywords, "baseline_ref", "baseline_python", "noisy", "fail_on")


@blocking
def ask(
    response: Any, answer: Any, params: Mapping[str, Any] | None = None, **flags: Any
) -> Marking:
    """Mark one response, and store nothing. The keywords name the grader, as for `run`."""
    if not isinstance(params, Mapping | None):
        raise UsageError("params: expected a dict")
    flags.setdefault("eval_function_name", "grader")
    options = Options.take_from(flags)
    options.refuse(FOR_A_RUN, "it goes with run; ask makes no run")
    for name in _FOR_A_COMPARISON:
        if flags.get(name):
            raise UsageError(f"{name}: it goes with run; ask calls one grader, once")
    prepared = prepare("replay", flags, options, ignore=_FOR_A_COMPARISON)
    suite = prepared.suite
    named = {role: each for role, each in prepared.endpoints.items() if role == CANDIDATE.name}
    orders.refuse_cloud_secrets(suite, named, prepared.order.from_project)
    access = orders.checked_access(suite, named)
    request = Request.of(response, answer, {"symbols": {}, "cases": [], **(params or {})})

    async def asked() -> Marking:
        async with Http(suite.settings) as http, open_graders(suite.settings, access, http) as both:
            return (await both.candidate.ask(request)).marking

    try:
        return asyncio.run(asked())
    except TargetError as error:
        scrub = Scrubber(access)
        raise TargetError(error.kind, scrub(str(error)), **scrub(error.details)) from None
