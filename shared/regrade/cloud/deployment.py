"""What each function is handed. `regrade.wiring` fills it in."""

from collections.abc import Callable
from dataclasses import dataclass

from regrade.backends.google.queue import MessageQueue
from regrade.cloud.settings import CloudSettings
from regrade.engine.services import Services


@dataclass(frozen=True)
class Deployment:
    settings: CloudSettings
    services: Services
    queue: MessageQueue
    read_secret: Callable[[str], str]
    list_files: Callable[[str], list[str]]
    console_link: Callable[[str], str]
