"""The CLI's store when Firestore is configured.

This machine's runs are written to SQLite first and copied in the background, so Firestore can
neither slow a run nor lose it. Other runs, exclusions and acceptances are only in Firestore.
"""

import heapq
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from regrade.backends.embedded.store import SqliteStore
from regrade.backends.google.calls import UnreachableError
from regrade.backends.google.firestore.store import FirestoreStore
from regrade.cloud.settings import TRIGGERS as CLOUD_TRIGGERS
from regrade.engine.model import Commit
from regrade.engine.ports import Ledger, LedgerKind, Progress, Store
from regrade.engine.run import Run
from regrade.errors import RegradeError, StorageError, UsageError

T = TypeVar("T")

COPIERS = 4
NOT_APPLIED = "Firestore could not be read, so its {} were not applied."

log = logging.getLogger("regrade")


class MirroredStore:
    def __init__(self, local: SqliteStore, remote: FirestoreStore) -> None:
        self._local = local
        self._remote = remote
        self._copiers: dict[str, _Copier] = {}
        self._failures: dict[str, str] = {}
        self._unreachable: StorageError | None = None
        self._sampling: str | None = None
        self._unread: list[LedgerKind] = []

    def create_run(self, run: Run) -> bool:
        if created := self._local.create_run(run):
            self._copy(run)
        return created

    def run(self, run_id: str) -> Run | None:
        if run := self._local.run(run_id):
            return run
        try:
            return _foreign(run) if (run := self._read(lambda: self._remote.run(run_id))) else None
        except StorageError as error:
            log.warning("Only this machine's runs are known. %s", error)
            return None

    def update_run(self, run_id: str, change: Callable[[Run], Run | None]) -> Run | None:
        def with_caveats(run: Run) -> Run | None:
            changed = change(run)
            if changed and changed.plan and not run.plan:
                unread = map(NOT_APPLIED.format, sorted(set(self._unread)))
                return replace(changed, caveats=[*changed.caveats, *unread])
            return changed

        if run := self._local.update_run(run_id, with_caveats):
            self._copy(run)
        elif run := self.run(run_id):
            raise UsageError(f"Run {run_id} {_whereabouts(run)}.")
        return run

    def runs(
        self, *, subject: str | None = None, limit: int | None = None, open_only: bool = False
    ) -> Iterator[Run]:
        def elsewhere() -> Iterator[Run]:
            try:
                found = self._remote.runs(subject=subject, limit=limit, open_only=open_only)
                while run := self._read(lambda: next(found, None)):
                    if not self._local.run(run.id):
                        yield _foreign(run)
            except StorageError as error:
                log.warning("Only this machine's runs are known. %s", error)

        here = self._local.runs(subject=subject, limit=limit, open_only=open_only)
        newest_first = heapq.merge(here, elsewhere(), key=lambda run: run.created_at, reverse=True)
        return islice(newest_first, limit)

    def delete_run(self, run_id: str) -> None:
        if self._sampling == run_id:
            self._sampling = None
        else:
            if (run := self._remote.run(run_id)) and run.trigger in CLOUD_TRIGGERS:
                raise UsageError(f"Run {run_id} {_whereabouts(run)}.")
            self._drain(run_id)
            self._remote.delete_run(run_id)
        self._local.delete_run(run_id)

    def commit(self, commit: Commit) -> int:
        jobs = self._local.commit(commit)
        if copier := self._copiers.get(commit.run_id):
            copier.add_commit(commit.first)
        return jobs

    def committed(self, run_id: str, first: int) -> int | None:
        return self._holder(run_id).committed(run_id, first)

    def commits(self, run_id: str) -> Iterator[Commit]:
        return self._holder(run_id).commits(run_id)

    def progress(self, run_id: str, lane: int | None = None) -> Progress:
        return self._holder(run_id).progress(run_id, lane)

    def ledger(self, kind: LedgerKind, subject: str) -> Ledger:
        if self._local.ledger(kind, subject).entries:
            log.warning("Firestore is configured, so this machine's own %s are not used.", kind)
        try:
            return self._read(lambda: self._remote.ledger(kind, subject))
        except StorageError as error:
            if self._sampling is None:
                raise
            log.warning("%s %s", NOT_APPLIED.format(kind), error)
            self._unread.append(kind)
            return Ledger()

    def amend_ledger(
        self,
        kind: LedgerKind,
        subject: str,
        put: Mapping[str, dict[str, Any]],
        drop: Iterable[str] = (),
    ) -> None:
        self._remote.amend_ledger(kind, subject, put, drop)

    def report_fields(self, run: Run) -> dict[str, Any]:
        """What report_data.json says of a finished run's copy."""
        fields = {"exclusions_applied": NOT_APPLIED.format("exclusions") not in run.caveats}
        if failure := self._failures.get(run.id):
            return {**fields, "firestore_error": failure}
        return {**fields, "firestore_doc_id": run.id, "firestore_link": self._remote.link(run.id)}

    def _copy(self, run: Run) -> None:
        if run.status == "sampling":
            # Not copied yet: bad input found while sampling deletes the run again.
            self._sampling, self._unread = run.id, []
            return
        self._sampling = None
        if not run.finished:
            if run.id not in self._copiers:
                self._copiers[run.id] = _Copier(self._local, self._remote, run)
            return
        self._drain(run.id)
        try:
            self._catch_up(run)
            self._failures.pop(run.id, None)
        except RegradeError as error:
            self._failures[run.id] = str(error)

    def _catch_up(self, run: Run) -> None:
        """Firestore calls the run finished only once it has every outcome."""
        _put(self._remote, replace(run, status="reporting"))
        if self._remote.progress(run.id).tally.jobs != self._local.progress(run.id).tally.jobs:
            for commit in self._local.commits(run.id):
                if self._remote.committed(run.id, commit.first) is None:
                    self._remote.commit(commit)
        _put(self._remote, run)

    def _drain(self, run_id: str) -> None:
        if copier := self._copiers.pop(run_id, None):
            copier.finish()

    def _holder(self, run_id: str) -> Store:
        return self._local if run_id in self._copiers or self._local.run(run_id) else self._remote

    def _read(self, read: Callable[[], T]) -> T:
        if self._unreachable:
            raise self._unreachable
        try:
            return read()
        except UnreachableError as error:
            self._unreachable = error
            raise


class _Copier:
    """Copies a live run until the first failure; what it misses is caught up at the end."""

    def __init__(self, local: SqliteStore, remote: FirestoreStore, run: Run) -> None:
        self._local, self._remote, self._run_id = local, remote, run.id
        self._given_up = threading.Event()
        self._pool = ThreadPoolExecutor(COPIERS)
        self._opened: Future[None] = self._pool.submit(_put, remote, run)

    def add_commit(self, first: int) -> None:
        # Only the key waits here, so a slow Firestore costs no memory.
        self._pool.submit(self._copy_commit, first)

    def finish(self) -> None:
        try:
            self._pool.shutdown()
        finally:
            self._given_up.set()

    def _copy_commit(self, first: int) -> None:
        if self._given_up.is_set():
            return
        try:
            self._opened.result()
            self._remote.commit(self._local.commit_at(self._run_id, first))
        except RegradeError:
            self._given_up.set()


def _put(remote: FirestoreStore, run: Run) -> None:
    def overwrite(standing: Run) -> Run:
        if standing.created_at != run.created_at:
            raise StorageError(f"Firestore already has another run called {run.id}.")
        return run

    if not remote.create_run(run):
        remote.update_run(run.id, overwrite)


def _foreign(run: Run) -> Run:
    """Commands take `cli` to mean a run of this machine, which they may resume."""
    return replace(run, trigger="other_cli") if run.trigger == "cli" else run


def _whereabouts(run: Run) -> str:
    if run.trigger in CLOUD_TRIGGERS:
        return "is a cloud run, with its files in the bucket: add --cloud URL"
    return "was started on another machine, which has its sample"
