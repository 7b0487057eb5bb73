"""The entry point of the start function."""

import functions_framework
from flask import Request, Response

from regrade import wiring
from regrade.handlers.start import handle


@functions_framework.http
def start(request: Request) -> Response:
    return handle(wiring.deployment(), request)
