"""Exclusions and acceptances, wherever they were made. No change of store may lose an acceptance.

New entries go to Firestore where it is configured, and else to this machine's store. That store
also keeps a copy of the acceptances last read from each Firestore database.
"""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from regrade.backends.embedded.store import SqliteStore
from regrade.engine.ports import Ledger, LedgerKind, newest_entries
from regrade.errors import StorageError

if TYPE_CHECKING:
    from regrade.app.workspace import Workspace

log = logging.getLogger("regrade")


class Ledgers:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace, self._remote = workspace, workspace.remote

    @property
    def _local(self) -> SqliteStore:
        return self._workspace.local

    def read(self, kind: LedgerKind, subject: str) -> Ledger:
        """The entries in force. Raises `StorageError` if Firestore cannot be read."""
        if self._remote is None:
            ledger = self._stored_here(kind, subject)
        else:
            ledger = self._remote.ledger(kind, subject)
        if not ledger.entries and not self._workspace.has_store:
            return ledger
        if kind == "acceptances":
            self._keep_copy(subject, ledger)
            return self._with_other_acceptances(subject, ledger)
        if self._remote and self._stored_here(kind, subject).entries:
            log.warning("Firestore is configured, so this machine's own exclusions are not used.")
        return ledger

    def last_known(self, kind: LedgerKind, subject: str) -> Ledger:
        """What is known while Firestore cannot be read."""
        ledger = Ledger()
        if kind == "acceptances":
            copy = self._local.ledger(kind, self._copy_name(subject))
            ledger = self._with_other_acceptances(subject, copy)
        ledger.unconfirmed = "Firestore could not be read"
        return ledger

    def amend(
        self,
        kind: LedgerKind,
        subject: str,
        put: Mapping[str, dict[str, Any]],
        drop: Iterable[str] = (),
    ) -> None:
        """Add and remove entries."""
        dropped = set(drop)
        (self._remote or self._local).amend_ledger(kind, subject, put, dropped)
        if kind != "acceptances":
            return
        # An older entry elsewhere must not come back into force.
        superseded = [subject] if self._remote else []
        for name in (*superseded, *self._other_copies(subject)):
            self._local.amend_ledger(kind, name, {}, dropped | put.keys())
        if self._remote:
            with suppress(StorageError):
                self._keep_copy(subject, self._remote.ledger(kind, subject))

    def _stored_here(self, kind: LedgerKind, subject: str) -> Ledger:
        return self._local.ledger(kind, subject) if self._workspace.has_store else Ledger()

    def _with_other_acceptances(self, subject: str, ledger: Ledger) -> Ledger:
        own = self._local.ledger("acceptances", subject)
        entries, unconfirmed = newest_entries(own.entries, ledger.entries), ""
        for name in self._other_copies(subject):
            copied = self._local.ledger("acceptances", name).entries
            if copied:
                entries = newest_entries(copied, entries)
                unconfirmed = (
                    f"Acceptances were made in Firestore ({name.removesuffix(f'/{subject}')}),"
                    " which is not configured now (set GCP_PROJECT_ID, or bring them here with"
                    " `regrade accept move`)"
                )
        return Ledger(entries, ledger.updated_at or own.updated_at, unconfirmed)

    def _keep_copy(self, subject: str, ledger: Ledger) -> None:
        if self._remote is None:
            return
        name = self._copy_name(subject)
        kept = self._local.ledger("acceptances", name).entries
        changed = {key: entry for key, entry in ledger.entries.items() if kept.get(key) != entry}
        self._local.amend_ledger("acceptances", name, changed, kept.keys() - ledger.entries.keys())

    def _copy_name(self, subject: str) -> str:
        return f"{self._remote.address}/{subject}" if self._remote else ""

    def _other_copies(self, subject: str) -> list[str]:
        # A copy is named projects/PROJECT/databases/DATABASE/SUBJECT.
        return [
            name
            for name in self._local.ledger_subjects("acceptances")
            if name.startswith("projects/")
            and name.split("/", 4)[4:] == [subject]
            and name != self._copy_name(subject)
        ]
