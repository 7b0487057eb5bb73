"""The entry point of the aggregator function."""

import functions_framework
from flask import Request, Response

from regrade import wiring
from regrade.handlers.aggregator import handle


@functions_framework.http
def aggregator(request: Request) -> Response:
    return handle(wiring.deployment(), request)
