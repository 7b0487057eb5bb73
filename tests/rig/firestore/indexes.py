"""Which queries a set of index definitions can serve."""

import json
from pathlib import Path

from grpc import StatusCode

from tests.rig.firestore.errors import RefusedError
from tests.rig.firestore.values import NAME, parse_path

DEPLOYED_INDEXES = Path(__file__).parents[3] / "infra" / "firestore.indexes.json"

_AUTOMATIC = [("COLLECTION", mode) for mode in ("ASCENDING", "DESCENDING", "CONTAINS")]


def _mode(field):
    return field.get("order") or field["arrayConfig"]


def _scope(index):
    return index.get("queryScope", "COLLECTION")


def _ending_in_name(columns):
    path, mode = columns[-1]
    if path == NAME:
        return columns
    return [*columns, (NAME, "DESCENDING" if mode == "DESCENDING" else "ASCENDING")]


class Indexes:
    """Definitions in the format of firestore.indexes.json: `indexes` and `fieldOverrides`."""

    def __init__(self, definitions=None):
        definitions = definitions or {}
        self._composites = definitions.get("indexes", [])
        self._overrides = {
            (
                override["collectionGroup"],
                () if override["fieldPath"] == "*" else parse_path(override["fieldPath"]),
            ): [(_scope(index), _mode(index)) for index in override["indexes"]]
            for override in definitions.get("fieldOverrides", [])
        }

    @classmethod
    def load(cls, path=DEPLOYED_INDEXES):
        return cls(json.loads(path.read_text()))

    def single_field(self, collection, path):
        """The (scope, mode) pairs indexed for a field, which inherits its nearest override."""
        for length in range(len(path), -1, -1):
            if (collection, path[:length]) in self._overrides:
                return self._overrides[collection, path[:length]]
        return _AUTOMATIC

    def require(self, collection, scope, matched, order):
        """Refuse a query unless indexes that all end in `order` cover every `matched` field.

        `matched` holds (path, "EQUAL" or "CONTAINS"); `order` is [(path, direction)], ending in
        the document name. Firestore merges several such indexes.
        """
        if not matched and order == [(NAME, "ASCENDING")]:
            return
        paths = {path for path, _ in [*matched, *order]} - {NAME}
        prefixes = [
            {
                (path, "CONTAINS" if mode == "CONTAINS" else "EQUAL")
                for path, mode in columns[: -len(order)]
            }
            for columns in self._columns(collection, scope, paths)
            if columns[-len(order) :] == order
        ]
        usable = [prefix for prefix in prefixes if prefix <= matched]
        if not usable or set().union(*usable) != matched:
            needed = ", ".join(
                f"{'.'.join(path)} {mode}" for path, mode in [*sorted(matched), *order]
            )
            raise RefusedError(
                StatusCode.FAILED_PRECONDITION,
                f"The query requires an index on {collection} ({scope}): {needed}. "
                f"Define it, or lift the field's exemption, in infra/{DEPLOYED_INDEXES.name}.",
            )

    def _columns(self, collection, scope, paths):
        for path in paths:
            for index_scope, mode in self.single_field(collection, path):
                if index_scope == scope:
                    yield _ending_in_name([(path, mode)])
        for index in self._composites:
            if (index["collectionGroup"], _scope(index)) == (collection, scope):
                yield _ending_in_name(
                    [(parse_path(field["fieldPath"]), _mode(field)) for field in index["fields"]]
                )
