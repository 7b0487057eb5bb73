"""Structured queries: filters, order, cursors, offset and limit."""

import operator
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from math import prod

from google.cloud.firestore_v1.types import StructuredQuery

from tests.rig.firestore.errors import invalid
from tests.rig.firestore.values import NAME, NAN_KEY, NULL_KEY, get_field, parse_path, sort_key

MAX_DISJUNCTIONS = 30

_RANGES = {
    "LESS_THAN": operator.lt,
    "LESS_THAN_OR_EQUAL": operator.le,
    "GREATER_THAN": operator.gt,
    "GREATER_THAN_OR_EQUAL": operator.ge,
}
_UNARY = {
    "IS_NULL": ("EQUAL", NULL_KEY),
    "IS_NAN": ("EQUAL", NAN_KEY),
    "IS_NOT_NULL": ("NOT_EQUAL", NULL_KEY),
    "IS_NOT_NAN": ("NOT_EQUAL", NAN_KEY),
}
_INEQUALITIES = {*_RANGES, "NOT_EQUAL", "NOT_IN"}


@dataclass(frozen=True)
class _Condition:
    path: tuple
    comparison: str
    operands: tuple

    def holds(self, document):
        value = get_field(document, self.path)
        if value is None:
            return False
        key = sort_key(value)
        match self.comparison:
            case "EQUAL" | "IN":
                return key in self.operands
            case "NOT_EQUAL" | "NOT_IN":
                return key != NULL_KEY and key not in self.operands
            case "ARRAY_CONTAINS" | "ARRAY_CONTAINS_ANY":
                return any(sort_key(item) in self.operands for item in value.array_value.values)
        bound = self.operands[0]
        return key[0] == bound[0] and _RANGES[self.comparison](key, bound)


@dataclass(frozen=True)
class _Descending:
    key: tuple

    def __lt__(self, other):
        return other.key < self.key


def _alternatives(where):
    """The filter as alternatives, each a list of conditions that must all hold."""
    match where.WhichOneof("filter_type"):
        case "field_filter":
            test = where.field_filter
            comparison = StructuredQuery.FieldFilter.Operator(test.op).name
            takes_list = comparison in ("IN", "NOT_IN", "ARRAY_CONTAINS_ANY")
            operands = test.value.array_value.values if takes_list else [test.value]
            if not 0 < len(operands) <= (10 if comparison == "NOT_IN" else MAX_DISJUNCTIONS):
                raise invalid(f"{comparison} cannot take {len(operands)} values")
            path = parse_path(test.field.field_path)
            if path == NAME and not all(item.reference_value for item in operands):
                raise invalid("a filter on __name__ needs a document reference")
            return [[_Condition(path, comparison, tuple(map(sort_key, operands)))]]
        case "unary_filter":
            test = where.unary_filter
            comparison, key = _UNARY[StructuredQuery.UnaryFilter.Operator(test.op).name]
            return [[_Condition(parse_path(test.field.field_path), comparison, (key,))]]
        case "composite_filter":
            parts = [_alternatives(part) for part in where.composite_filter.filters]
            if where.composite_filter.op == StructuredQuery.CompositeFilter.Operator.OR:
                return [alternative for part in parts for alternative in part]
            combined = [[]]
            for part in parts:
                combined = [left + right for left in combined for right in part]
            return combined
    return [[]]


class Query:
    def __init__(self, structured):
        self._structured = structured
        self.collection = structured.from_[0].collection_id
        self.all_descendants = structured.from_[0].all_descendants
        self._alternatives = _alternatives(structured.where)
        disjunctions = sum(
            prod(len(c.operands) for c in conditions if c.comparison != "NOT_IN")
            for conditions in self._alternatives
        )
        if disjunctions > MAX_DISJUNCTIONS:
            raise invalid("a query has at most 30 disjunctions")
        self._order = self._full_order()
        # Pages of one query share this, and so one sort.
        self.shape = (self.collection, self.all_descendants, repr(self._alternatives), *self._order)

    def _full_order(self):
        order = {
            parse_path(by.field.field_path): (
                "DESCENDING"
                if by.direction == StructuredQuery.Direction.DESCENDING
                else "ASCENDING"
            )
            for by in self._structured.order_by
        }
        direction = next(reversed(order.values()), "ASCENDING")
        ranged = {c.path for cs in self._alternatives for c in cs if c.comparison in _INEQUALITIES}
        for path in [*sorted(ranged - {NAME}), NAME]:
            order.setdefault(path, direction)
        if next(reversed(order)) != NAME:
            raise invalid("__name__ must come last in the order")
        return list(order.items())

    def require_index(self, indexes, aggregated=()):
        scope = "COLLECTION_GROUP" if self.all_descendants else "COLLECTION"
        for conditions in self._alternatives:
            fixed = {c.path for c in conditions if c.comparison == "EQUAL"} - {NAME}
            order = [(path, direction) for path, direction in self._order if path not in fixed]
            order[-1:-1] = [(path, "ASCENDING") for path in aggregated if path not in dict(order)]
            matched = {
                (c.path, "CONTAINS" if c.comparison.startswith("ARRAY") else "EQUAL")
                for c in conditions
                if c.comparison not in _INEQUALITIES and c.path not in dict(order)
            }
            indexes.require(self.collection, scope, matched, order)

    def _position(self, values):
        return tuple(
            _Descending(sort_key(value)) if direction == "DESCENDING" else sort_key(value)
            for value, (_, direction) in zip(values, self._order, strict=False)
        )

    def sort(self, documents):
        """(position, document) for each match. A document lacking an ordered field is left out."""
        rows = []
        for document in documents:
            if any(all(c.holds(document) for c in cs) for cs in self._alternatives):
                values = [get_field(document, path) for path, _ in self._order]
                if all(value is not None for value in values):
                    rows.append((self._position(values), document))
        return sorted(rows, key=operator.itemgetter(0))

    def page(self, rows):
        """The documents asked for, and how many the offset skipped."""
        query = self._structured
        start = self._seek(rows, query.start_at) if query.HasField("start_at") else 0
        end = self._seek(rows, query.end_at) if query.HasField("end_at") else len(rows)
        skipped = max(0, min(query.offset, end - start))
        start += skipped
        if query.HasField("limit"):
            if query.limit.value < 0:
                raise invalid("the limit is negative")
            end = min(end, start + query.limit.value)
        return [document for _, document in rows[start:end]], skipped

    def _seek(self, rows, cursor):
        if len(cursor.values) > len(self._structured.order_by):
            raise invalid("the cursor has more values than the query has orders")
        position = self._position(cursor.values)
        bisect = bisect_left if cursor.before else bisect_right
        return bisect(rows, position, key=lambda row: row[0][: len(position)])
