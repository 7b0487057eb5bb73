"""The CLI's store when Firestore is configured.

This machine's runs are written to SQLite first and copied in the background, so Firestore can
neither slow a run nor lose it. Other runs, exclusions and acceptances live in Firestore.
"""

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from regrade.backends.embedded.store import SqliteStore
from regrade.backends.google import CLOUD_TRIGGERS
from regrade.backends.google.calls import UnreachableError
from regrade.backends.google.copier import Copier, copy_finished
from regrade.backends.google.firestore.store import FirestoreStore
from regrade.engine.model import Commit
from regrade.engine.ports import Ledger, LedgerKind, Progress, Store
from regrade.engine.run import Run
from regrade.errors import RegradeError, StorageError, UsageError

T = TypeVar("T")

NOT_APPLIED: dict[LedgerKind, str] = {
    "exclusions": "Firestore could not be read, so exclusions were not applied.",
    "acceptances": "Firestore could not be read, so acceptances were not applied: this run would"
    " not notice a grader that lost an accepted change.",
}
KEPT_ACCEPTANCES = (
    "Firestore could not be read, so acceptances were applied as this machine last saw them,"
    " at {:%Y-%m-%d %H:%M} UTC."
)

log = logging.getLogger("regrade")


class MirroredStore:
    def __init__(self, local: SqliteStore, remote: FirestoreStore) -> None:
        self._local = local
        self._remote = remote
        self._copiers: dict[str, Copier] = {}
        self._failures: dict[str, str] = {}
        self._unreachable: StorageError | None = None
        self._sampling: str | None = None
        self._caveats: dict[LedgerKind, str] = {}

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
                return replace(changed, caveats=[*changed.caveats, *self._caveats.values()])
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
            ledger = self._read(lambda: self._remote.ledger(kind, subject))
        except StorageError as error:
            if self._sampling is None:
                raise
            log.warning("Going on without Firestore's %s. %s", kind, error)
            return self._without_firestore(kind, subject)
        if kind == "acceptances":
            self._keep(subject, ledger)
        return ledger

    def amend_ledger(
        self,
        kind: LedgerKind,
        subject: str,
        put: Mapping[str, dict[str, Any]],
        drop: Iterable[str] = (),
    ) -> None:
        self._remote.amend_ledger(kind, subject, put, drop)
        if kind == "acceptances":
            with suppress(StorageError):
                self._keep(subject, self._remote.ledger(kind, subject))

    def report_fields(self, run: Run) -> dict[str, Any]:
        """What report_data.json says of a finished run's copy."""
        fields = {f"{kind}_applied": text not in run.caveats for kind, text in NOT_APPLIED.items()}
        if failure := self._failures.get(run.id):
            return {**fields, "firestore_error": failure}
        return {**fields, "firestore_doc_id": run.id, "firestore_link": self._remote.link(run.id)}

    def _copy(self, run: Run) -> None:
        if run.status == "sampling":
            # Not copied yet: bad input found while sampling deletes the run again.
            self._sampling, self._caveats = run.id, {}
            return
        self._sampling = None
        if not run.finished:
            if run.id not in self._copiers:
                self._copiers[run.id] = Copier(self._local, self._remote, run)
            return
        self._drain(run.id)
        try:
            copy_finished(self._local, self._remote, run)
            self._failures.pop(run.id, None)
        except RegradeError as error:
            self._failures[run.id] = str(error)

    def _keep(self, subject: str, ledger: Ledger) -> None:
        name = self._kept_name(subject)
        kept = self._local.ledger("acceptances", name).entries
        changed = {key: entry for key, entry in ledger.entries.items() if kept.get(key) != entry}
        self._local.amend_ledger("acceptances", name, changed, kept.keys() - ledger.entries.keys())

    def _without_firestore(self, kind: LedgerKind, subject: str) -> Ledger:
        """Fewer exclusions only test more. Fewer acceptances could hide a lost fix."""
        ledger, caveat = Ledger(), NOT_APPLIED[kind]
        if (kept := self._local.ledger(kind, self._kept_name(subject))).updated_at:
            ledger, caveat = kept, KEPT_ACCEPTANCES.format(kept.updated_at)
        self._caveats[kind] = caveat
        return ledger

    def _kept_name(self, subject: str) -> str:
        return f"{self._remote.address}/{subject}"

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


def _foreign(run: Run) -> Run:
    """Commands take `cli` to mean a run of this machine, which they may resume."""
    return replace(run, trigger="other_cli") if run.trigger == "cli" else run


def _whereabouts(run: Run) -> str:
    if run.trigger in CLOUD_TRIGGERS:
        return "is a cloud run, with its files in the bucket: add --cloud URL"
    return "was started on another machine, which has its sample"
