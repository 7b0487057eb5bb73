"""The stored documents, atomic commits and the bill. The caller holds one lock around each call."""

import time
from collections import Counter, defaultdict

from google.cloud.firestore_v1 import types
from google.protobuf.timestamp_pb2 import Timestamp

from tests.rig.firestore import limits, writes
from tests.rig.firestore.errors import invalid

WriteResult = types.WriteResult.pb()


class Database:
    def __init__(self, indexes):
        self.indexes = indexes
        self.billed = Counter(reads=0, writes=0, deletes=0)
        self._collections = defaultdict(dict)
        self._sorted = {}
        self._microseconds = 0

    def now(self):
        self._microseconds = max(self._microseconds + 1, time.time_ns() // 1000)
        moment = Timestamp()
        moment.FromMicroseconds(self._microseconds)
        return moment

    def get(self, name):
        limits.check_document_name(name)
        return self._collections.get(name.rpartition("/")[0], {}).get(name)

    def commit(self, batch):
        """Apply every write or none. Returns their results and the commit time."""
        now, staged, results, transforms = self.now(), {}, [], Counter()
        for write in batch:
            name = writes.target(write)
            current = staged[name] if name in staged else self.get(name)
            writes.check_precondition(write, current)
            if write.delete:
                staged[name] = None
                results.append(WriteResult())
                continue
            transforms[name] += len(write.update_transforms)
            if transforms[name] > limits.MAX_TRANSFORMS:
                raise invalid(f"more than 500 transforms of {name} in one commit")
            document, transformed = writes.apply_update(write, current, now)
            limits.check_document(document, self.indexes)
            staged[name] = document
            results.append(
                WriteResult(update_time=document.update_time, transform_results=transformed)
            )
        for name, document in staged.items():
            collection = self._collections[name.rpartition("/")[0]]
            if document is None:
                collection.pop(name, None)
            else:
                collection[name] = document
        self._sorted.clear()
        self.billed.update("deletes" if write.delete else "writes" for write in batch)
        return results, now

    def run(self, parent, query):
        """The documents `query` finds under `parent`, and how many its offset skipped."""
        key = parent, query.shape
        if key not in self._sorted:
            self._sorted[key] = query.sort(self._candidates(parent, query))
        return query.page(self._sorted[key])

    def _candidates(self, parent, query):
        if not query.all_descendants:
            return self._collections.get(f"{parent}/{query.collection}", {}).values()
        return [
            document
            for path, documents in self._collections.items()
            if path.startswith(f"{parent}/") and query.collection in ("", path.rpartition("/")[2])
            for document in documents.values()
        ]

    def children(self, path):
        """Sorted ids directly under `path`, including those that exist only as an ancestor."""
        ids = {name.rpartition("/")[2] for name in self._collections.get(path, {})}
        ids.update(
            collection.removeprefix(f"{path}/").partition("/")[0]
            for collection, documents in self._collections.items()
            if documents and collection.startswith(f"{path}/")
        )
        return sorted(ids)
