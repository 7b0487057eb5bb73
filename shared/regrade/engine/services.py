"""Everything that start, work and aggregate are handed. `regrade.wiring` fills it in."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import IO, Any

from regrade.engine.ports import Files, Queue, Reader, Store
from regrade.engine.run import Run
from regrade.engine.settings import validate
from regrade.engine.suite import Suite
from regrade.engine.view import RunView

Report = Callable[[RunView, IO[bytes]], None]


@dataclass(frozen=True)
class Services:
    store: Store
    files: Files
    queue: Queue
    suite_type: Callable[[str], type[Suite[Any]]]
    reports: Mapping[str, Report]
    """By file name."""
    allowed_hosts: Collection[str] | None = None
    """If set, the only hosts that requests may go to."""
    elsewhere: Reader | None = None
    """Reads `store`, and also the runs and decisions that are shared from outside it."""

    @property
    def reader(self) -> Reader:
        return self.elsewhere or self.store

    def suite_of(self, run: Run) -> Suite[Any]:
        return rebuild_suite(self.suite_type, run)


def rebuild_suite(suite_type: Callable[[str], type[Suite[Any]]], run: Run) -> Suite[Any]:
    """The suite of a stored run, with the settings that it had."""
    kind = suite_type(run.suite)
    return kind(validate(run.settings, kind.settings_type))
