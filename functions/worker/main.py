"""The entry point of the worker function."""

import functions_framework
from flask import Request, Response

from regrade import wiring
from regrade.handlers.worker import handle


@functions_framework.http
def worker(request: Request) -> Response:
    return handle(wiring.deployment(), request)
