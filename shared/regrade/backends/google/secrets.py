"""Reads the latest version of a secret from Secret Manager."""

import os
from functools import cached_property
from typing import Any

import grpc
from google.api_core.exceptions import FailedPrecondition, NotFound, PermissionDenied

from regrade.backends.google.calls import ONE_ATTEMPT, call
from regrade.backends.google.credentials import credentials
from regrade.errors import UsageError


class Secrets:
    def __init__(self, project: str) -> None:
        self._project = project

    @cached_property
    def _client(self) -> Any:
        from google.cloud.secretmanager_v1 import SecretManagerServiceClient as Client

        if emulator := os.environ.get("SECRET_MANAGER_EMULATOR_HOST"):
            transport: Any = Client.get_transport_class("grpc")
            return Client(transport=transport(channel=grpc.insecure_channel(emulator)))
        return Client(credentials=credentials())

    def read(self, secret_id: str) -> str:
        name = f"projects/{self._project}/secrets/{secret_id}/versions/latest"

        def attempt() -> bytes:
            try:
                reply = self._client.access_secret_version(name=name, **ONE_ATTEMPT)
            except (NotFound, FailedPrecondition, PermissionDenied):
                raise UsageError(f"The secret {secret_id} has no readable value.") from None
            return bytes(reply.payload.data)

        # `echo` and editors end a value with a line break, which no header may hold.
        return call("Secret Manager", attempt).decode("utf-8-sig", "replace").strip()
