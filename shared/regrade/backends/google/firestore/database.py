"""Bounded reads and writes on one Firestore database."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from google.cloud import firestore

from regrade.backends.google.calls import ONE_ATTEMPT, call, failing_as
from regrade.backends.google.credentials import credentials

T = TypeVar("T")

# A commit may be 10 MiB, counting its index entries.
MAX_COMMIT_BYTES = 2_000_000
MAX_COMMIT_WRITES = 500
# A document may be 1 MiB, counting its name and its other fields.
MAX_VALUE_BYTES = 900_000

_UNFIT_ID = re.compile(r"\.{0,2}|__.*__|.*/.*", re.DOTALL)


class Database:
    def __init__(self, project: str, name: str) -> None:
        self.project = project
        self.name = name

    @cached_property
    def client(self) -> Any:
        with failing_as("Firestore"):
            return firestore.Client(self.project, credentials("FIRESTORE_EMULATOR_HOST"), self.name)

    def document(self, collection: str, name: str) -> Any:
        """A name that cannot be an id is replaced by its hash."""
        raw = name.encode(errors="surrogateescape")
        fit = len(raw) <= 1500 and name.isprintable() and not _UNFIT_ID.fullmatch(name)
        return self.client.collection(collection).document(
            name if fit else hashlib.sha256(raw).hexdigest()
        )

    def get(self, reference: Any, fields: list[str] | None = None) -> Any:
        return call("Firestore", lambda: reference.get(fields, **ONE_ATTEMPT))

    def fetch(self, query: Any) -> list[Any]:
        return call("Firestore", lambda: list(query.stream(**ONE_ATTEMPT)))

    def pages(self, query: Any, size: int) -> Iterator[list[Any]]:
        """No stream stays open while the caller works, so none can time out."""
        page = self.fetch(query.limit(size))
        while page:
            yield page
            page = self.fetch(query.start_after(page[-1]).limit(size)) if len(page) == size else []

    def commit(self, batch: Any, *refusals: type[Exception]) -> Exception | None:
        """Returns the refusal, if it is one of those expected."""

        def attempt() -> Exception | None:
            try:
                batch.commit(**ONE_ATTEMPT)
            except refusals as refusal:
                return refusal
            return None

        return call("Firestore", attempt)

    def delete_collection(self, collection: Any) -> None:
        for page in self.pages(collection.select(["__name__"]), MAX_COMMIT_WRITES):
            batch = self.client.batch()
            for snapshot in page:
                batch.delete(snapshot.reference)
            self.commit(batch)


def in_commits(writes: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups of writes that each fit one commit."""
    group: list[T] = []
    total = 0
    for write in writes:
        size = size_of(write)
        if group and (total + size > MAX_COMMIT_BYTES or len(group) == MAX_COMMIT_WRITES):
            yield group
            group, total = [], 0
        group.append(write)
        total += size
    if group:
        yield group
