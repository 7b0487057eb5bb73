"""The interface of a kind of evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from regrade.engine.access import Access
from regrade.engine.http import Http
from regrade.engine.model import Job, Outcome, Record, Result
from regrade.engine.ports import Store
from regrade.engine.settings import Settings
from regrade.engine.view import Detail, RunView, Summary
from regrade.inputs.jsontext import as_text

S = TypeVar("S", bound=Settings)


class Reply(NamedTuple):
    data: Any
    """Anything msgspec can encode. Reports read it back as plain JSON."""
    ms: float | None = None
    """The target's own latency, without waits and retries."""


class Target(Protocol):
    async def call(self, job: Job) -> Reply:
        """Ask once. Raise `TargetError` if no answer can be had."""

    def judge(self, job: Job, record: Record, reply: Any) -> Outcome:
        """Judge one record on `Reply.data`, without I/O. Return a new outcome each time."""


@dataclass
class Sampling:
    """What `Suite.sample` may use, and where it leaves notes for the run."""

    store: Store
    access: Access
    http: Callable[[], Http]
    """For `async with sampling.http() as http`, inside the suite's own `asyncio.run`."""
    notes: dict[str, Any] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)


class Suite(ABC, Generic[S]):
    """Any process can rebuild a suite from its stored settings, so it keeps no other state."""

    name: ClassVar[str]
    settings_type: type[S]
    local_only: ClassVar[str] = ""
    """A reason why the cloud must refuse this suite."""
    gated: ClassVar[bool] = True
    """False where failures are the product, as a class's marks are: no threshold applies."""
    keeps_passes: bool = False
    """Store the request and reply of plain passes too."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def subject(self) -> str:
        """The name of what is tested."""

    @abstractmethod
    def sample(self, sampling: Sampling) -> Iterable[Job]:
        """Yield each distinct request once, with its records. Bad input is a `UsageError`."""

    @abstractmethod
    def connect(self, access: Access, http: Http) -> AbstractAsyncContextManager[Target]:
        """Open the target. Every lane in the process shares it."""

    def access(self, given: Access) -> Access:
        """Complete the endpoints given on the command line, as with a key in the environment."""
        return given

    def check_for_cloud(self) -> None:
        """Raise a `UsageError` for settings that would read a function's files or run code."""

    def summarise(self, view: RunView) -> Summary:
        return Summary()

    def describe(self, result: Result, outcome: Outcome) -> Detail:
        """Called only for results that kept their request and reply."""
        return Detail(
            fields={"Request": as_text(result.request)},
            diff=(as_text(outcome.expected), as_text(result.reply)),
        )

    def finding_fields(self, result: Result, outcome: Outcome) -> dict[str, Any]:
        """What each of the outcome's findings shows besides its details, when it stands alone."""
        return {"request_payload": result.request}

    def files(self, view: RunView) -> Iterable[tuple[str, bytes]]:
        """More files to keep with the run's reports, by relative name."""
        return ()

    def exports(self, view: RunView) -> Iterable[tuple[Path, bytes]]:
        """Files for the user's own folders, written when a local run ends."""
        return ()
