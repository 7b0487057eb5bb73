"""Exclusions and acceptances. Entries are spread over 256 pages, so 10,000 cost 256 reads."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from google.cloud.firestore import DELETE_FIELD, SERVER_TIMESTAMP, ArrayRemove, ArrayUnion

from regrade.backends.google.firestore.database import MAX_VALUE_BYTES, Database, in_commits
from regrade.engine.ports import Ledger, LedgerKind
from regrade.errors import UsageError

COLLECTIONS = {"exclusions": "excluded-submissions", "acceptances": "accepted-verdicts"}
PAGES_PER_READ = 64

_decode_entry = msgspec.json.Decoder(tuple[str, dict[str, Any]]).decode


def read(db: Database, kind: LedgerKind, subject: str) -> Ledger:
    reference = db.document(COLLECTIONS[kind], subject)
    head = db.get(reference).to_dict()
    if head is None:
        return Ledger()
    entries: dict[str, dict[str, Any]] = {}
    for pages in db.pages(reference.collection("ledger-pages"), PAGES_PER_READ):
        for page in pages:
            entries.update(map(_decode_entry, page.to_dict().values()))
    if kind == "exclusions":
        # `ids` decides, because the old tool and people in the console edit only that.
        entries = {key: entries.get(key, {}) for key in map(str.strip, _ids(head)) if key}
    return Ledger(entries, head.get("updated_at"))


def amend(
    db: Database,
    kind: LedgerKind,
    subject: str,
    put: Mapping[str, dict[str, Any]],
    drop: Iterable[str],
) -> None:
    reference = db.document(COLLECTIONS[kind], subject)
    dropped = set(drop)
    head = db.client.batch()
    head.set(reference, {"updated_at": SERVER_TIMESTAMP}, merge=True)
    if kind == "exclusions":
        standing = _ids(db.get(reference).to_dict() or {})
        _check_room({*standing, *put} - dropped)
        if put:
            head.set(reference, {"ids": ArrayUnion(list(put))}, merge=True)
        if spellings := [each for each in (*standing, *put) if each.strip() in dropped]:
            head.set(reference, {"ids": ArrayRemove(spellings)}, merge=True)
    changes: dict[str, Any] = {key: msgspec.json.encode([key, put[key]]).decode() for key in put}
    changes |= dict.fromkeys(dropped, DELETE_FIELD)
    pages: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, change in changes.items():
        digest = hashlib.sha256(key.encode()).hexdigest()
        pages[digest[:2]][f"e{digest[2:32]}"] = change
    for group in in_commits(pages.items(), lambda page: len(str(page).encode())):
        batch = db.client.batch()
        for name, fields in group:
            batch.set(reference.collection("ledger-pages").document(name), fields, merge=True)
        db.commit(batch)
    db.commit(head)


def _ids(head: dict[str, Any]) -> list[str]:
    ids = head.get("ids") or []
    if not isinstance(ids, list):
        raise UsageError("excluded-submissions: `ids` in Firestore is not an array")
    return [each for each in ids if isinstance(each, str)]


def _check_room(ids: set[str]) -> None:
    if sum(len(each.encode()) + 1 for each in ids) > MAX_VALUE_BYTES or len(ids) > 39_000:
        raise UsageError(
            f"Firestore cannot hold {len(ids):,} exclusions for one function; the limit is about"
            " 24,000. Leave out whole response areas with --exclude_grade_param."
        )
