"""Publishing to Pub/Sub. A function has no CPU once it has answered, so each publish is awaited."""

from functools import cached_property
from typing import Any

from google.pubsub_v1 import PublisherClient

from regrade.backends.google.calls import ONE_ATTEMPT, call
from regrade.backends.google.credentials import credentials


class Publisher:
    def __init__(self, project: str) -> None:
        self._project = project

    @cached_property
    def _client(self) -> Any:
        # Not the batching client: after one failure it refuses the key until told to resume.
        return PublisherClient(credentials=credentials("PUBSUB_EMULATOR_HOST"))

    def send(self, topic: str, key: str, messages: list[bytes]) -> None:
        request = {
            "topic": PublisherClient.topic_path(self._project, topic),
            "messages": [{"data": data, "ordering_key": key} for data in messages],
        }
        call("Pub/Sub", lambda: self._client.publish(request, **ONE_ATTEMPT))
