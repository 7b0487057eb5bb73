"""Chooses the stores: this machine's always, and Firestore beside it where that is configured."""

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from regrade import wiring
from regrade.app.environment import load_env_file
from regrade.app.ledgers import Ledgers
from regrade.backends.embedded.runner import Runner
from regrade.backends.embedded.store import SqliteStore
from regrade.engine.model import Commit
from regrade.engine.ports import Ledger, LedgerKind, Progress, Reader
from regrade.engine.run import Run
from regrade.engine.services import Services
from regrade.errors import StorageError, UnreachableError

T = TypeVar("T")

OTHER_MACHINE = "other_cli"
"""The trigger that a colleague's run is shown with. `cli` means a run of this machine."""

log = logging.getLogger("regrade")


class Workspace:
    """Reads every run and decision that this machine can see, and runs new ones in SQLite."""

    def __init__(self, home: Path | None = None, stay_local: bool = False) -> None:
        self.remote = None
        if not stay_local:
            load_env_file()
            self.remote = wiring.configured_firestore()
        self.home = home or wiring.home()
        self._unreachable: StorageError | None = None

    @cached_property
    def runner(self) -> Runner:
        """Made on first use, so that only checking some flags leaves no folder behind."""
        runner = wiring.local(self.home)
        return replace(runner, services=replace(runner.services, elsewhere=self))

    @property
    def services(self) -> Services:
        return self.runner.services

    @property
    def local(self) -> SqliteStore:
        assert isinstance(self.services.store, SqliteStore)
        return self.services.store

    @property
    def has_store(self) -> bool:
        """Readers ask first, so that they make no store where there is nothing to read."""
        return wiring.has_store(self.home)

    @property
    def ledgers(self) -> Ledgers:
        return Ledgers(self)

    def run_here(self, run_id: str) -> Run | None:
        """The run, if this machine's store has it."""
        return self.local.run(run_id) if self.has_store else None

    def run(self, run_id: str) -> Run | None:
        run, remote = self.run_here(run_id), self.remote
        if run or remote is None:
            return run
        try:
            run = self._from_firestore(lambda: remote.run(run_id))
        except StorageError as error:
            log.warning("Only this machine's runs are known. %s", error)
        return run and _from_elsewhere(run)

    def runs(
        self, *, subject: str | None = None, limit: int | None = None, open_only: bool = False
    ) -> Iterator[Run]:
        here: Iterable[Run] = ()
        if self.has_store:
            here = self.local.runs(subject=subject, limit=limit, open_only=open_only)
        elsewhere = self._runs_elsewhere(subject, limit, open_only)
        newest_first = heapq.merge(here, elsewhere, key=lambda run: run.created_at, reverse=True)
        return islice(newest_first, limit)

    def commits(self, run_id: str) -> Iterator[Commit]:
        return self._holder(run_id).commits(run_id)

    def progress(self, run_id: str, lane: int | None = None) -> Progress:
        return self._holder(run_id).progress(run_id, lane)

    def ledger(self, kind: LedgerKind, subject: str) -> Ledger:
        """The ledger for a run, which goes on while Firestore is down and is told so."""
        try:
            return self._from_firestore(lambda: self.ledgers.read(kind, subject))
        except StorageError as error:
            if self.remote is None:
                raise
            log.warning("Going on without Firestore's %s. %s", kind, error)
            return self.ledgers.last_known(kind, subject)

    def _runs_elsewhere(
        self, subject: str | None, limit: int | None, open_only: bool
    ) -> Iterator[Run]:
        if self.remote is None:
            return
        try:
            found = self.remote.runs(subject=subject, limit=limit, open_only=open_only)
            while run := self._from_firestore(lambda: next(found, None)):
                if not self.run_here(run.id):
                    yield _from_elsewhere(run)
        except StorageError as error:
            log.warning("Only this machine's runs are known. %s", error)

    def _holder(self, run_id: str) -> Reader:
        return self.local if self.remote is None or self.run_here(run_id) else self.remote

    def _from_firestore(self, read: Callable[[], T]) -> T:
        """Once its retries have run out, later reads fail at once."""
        if self._unreachable:
            raise self._unreachable
        try:
            return read()
        except UnreachableError as error:
            self._unreachable = error
            raise


def _from_elsewhere(run: Run) -> Run:
    return msgspec.structs.replace(run, trigger=OTHER_MACHINE) if run.trigger == "cli" else run
