"""Serves the fake over gRPC, with a side channel for outages and the bill."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc
from google.cloud.firestore_v1 import types

from tests.rig.firestore import service
from tests.rig.firestore.database import Database
from tests.rig.firestore.errors import RefusedError, invalid
from tests.rig.firestore.indexes import Indexes
from tests.rig.firestore.limits import MAX_REQUEST_BYTES

_PAST_OR_TRANSACTIONAL = {"transaction", "new_transaction", "read_time"}


class FirestoreControl:
    """Steers the fake at `address`, in this process or another."""

    def __init__(self, address):
        self.address = address

    def _call(self, **command):
        with grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]) as channel:
            reply = channel.unary_unary("/rig.Control/Call")(json.dumps(command).encode(), 10)
        return json.loads(reply)

    def billed(self):
        """{"reads": n, "writes": n, "deletes": n} since the start or the last reset."""
        return self._call()

    def reset(self):
        """Forget every document, the bill and any outage."""
        self._call(reset=True, outage=None)

    @contextmanager
    def outage(self, code="UNAVAILABLE", *, methods=(), calls=None, after_applying=False):
        """Fail `methods` (default: all), such as ["Commit"], for the block or its first `calls`.

        With `after_applying` the request takes effect and only its reply is lost.
        The client retries UNAVAILABLE for a minute or more; it raises PERMISSION_DENIED at once.
        """
        self._call(
            outage={"code": code, "methods": methods, "calls": calls, "applies": after_applying}
        )
        try:
            yield
        finally:
            self._call(outage=None)


class FakeFirestore(FirestoreControl):
    """A context manager that serves from this process; `indexes` default to the deployed ones."""

    def __init__(self, indexes=None, port=0):
        self._database = Database(indexes or Indexes.load())
        self._lock = threading.Lock()
        self._outage = None
        self._server = grpc.server(
            ThreadPoolExecutor(16),
            handlers=self._handlers(),
            options=[("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)],
        )
        super().__init__(f"127.0.0.1:{self._server.add_insecure_port(f'127.0.0.1:{port}')}")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(grace=0.2).wait()

    def _handlers(self):
        methods = {
            name: handler(
                partial(self._answer, name, answer),
                getattr(types, f"{name}Request").pb().FromString,
                lambda reply: reply.SerializeToString(),
            )
            for answers, handler in [
                (service.UNARY, grpc.unary_unary_rpc_method_handler),
                (service.STREAMING, grpc.unary_stream_rpc_method_handler),
            ]
            for name, answer in answers.items()
        }
        control = {"Call": grpc.unary_unary_rpc_method_handler(self._obey)}
        return [
            grpc.method_handlers_generic_handler("google.firestore.v1.Firestore", methods),
            grpc.method_handlers_generic_handler("rig.Control", control),
        ]

    def _answer(self, method, answer, request, context):
        try:
            _check_request(request)
            with self._lock:
                if outage := self._outage_for(method):
                    if outage["applies"]:
                        answer(self._database, request)
                    raise RefusedError(grpc.StatusCode[outage["code"]], "simulated outage")
                reply = answer(self._database, request)
        except RefusedError as refusal:
            context.abort(refusal.code, str(refusal)[:2000])
        return iter(reply) if method in service.STREAMING else reply

    def _outage_for(self, method):
        outage = self._outage
        if not outage or outage["calls"] == 0 or method not in (outage["methods"] or [method]):
            return None
        if outage["calls"] is not None:
            outage["calls"] -= 1
        return outage

    def _obey(self, request, _context):
        command = json.loads(request)
        with self._lock:
            if command.get("reset"):
                self._database = Database(self._database.indexes)
            self._outage = command.get("outage", self._outage)
            return json.dumps(self._database.billed).encode()


def _check_request(request):
    if request.ByteSize() > MAX_REQUEST_BYTES:
        raise invalid("Request payload size exceeds the limit of 10 MiB")
    if _PAST_OR_TRANSACTIONAL & {field.name for field, _ in request.ListFields()}:
        raise RefusedError(grpc.StatusCode.UNIMPLEMENTED, "the fake has no transactions or history")
