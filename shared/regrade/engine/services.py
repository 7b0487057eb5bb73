"""Everything that start, work and aggregate are handed. `regrade.wiring` fills it in."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import IO, Any

from regrade.engine.ports import Files, Queue, Store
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

    def suite_of(self, run: Run) -> Suite[Any]:
        return rebuild_suite(self.suite_type, run)


def rebuild_suite(suite_type: Callable[[str], type[Suite[Any]]], run: Run) -> Suite[Any]:
    kind = suite_type(run.suite)
    return kind(validate(run.settings, kind.settings_type))
