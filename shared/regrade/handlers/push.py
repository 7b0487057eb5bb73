"""Receiving a Pub/Sub push. A nack pauses the whole subscription, so only a fault earns one."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from flask import Request, Response

from regrade.backends.google.queue import UnreadableError, unpack
from regrade.errors import StorageError
from regrade.handlers import log

T = TypeVar("T")


class _Message(msgspec.Struct, rename="camel"):
    data: bytes = b""
    message_id: str = ""
    ordering_key: str = ""


class _Envelope(msgspec.Struct, rename="camel"):
    message: _Message
    delivery_attempt: int = 1


def receive(request: Request, kind: type[T], act: Callable[[T, bool], None]) -> Response:
    """Call `act` with the message and whether it came before, and acknowledge it or not."""
    try:
        envelope = msgspec.json.decode(request.get_data(), type=_Envelope)
    except msgspec.DecodeError:
        return Response("Expected a Pub/Sub push.\n", 400, mimetype="text/plain")
    message = envelope.message
    where = {"run_id": message.ordering_key.partition("/")[0], "message_id": message.message_id}
    try:
        act(unpack(message.data, kind), envelope.delivery_attempt > 1)
    except UnreadableError as error:
        log.failure("message_dropped", error, **where)
    except Exception as error:
        log.failure("message_failed", error, attempt=envelope.delivery_attempt, **where)
        return Response(status=503 if isinstance(error, StorageError) else 500)
    return Response(status=204)
