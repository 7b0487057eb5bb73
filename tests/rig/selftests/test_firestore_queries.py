import math
from datetime import UTC, datetime

import pytest
from google.api_core import exceptions
from google.cloud.firestore import FieldFilter as Where
from google.cloud.firestore import Or

RUNS = {
    "d": {"grader": "f", "status": "done", "at": 1, "tags": ["x"]},
    "b": {"grader": "g", "status": "done", "at": 2, "payload": {"n": 1}},
    "a": {"grader": "f", "status": "open", "at": 2.0},
    "c": {"grader": "f", "status": None, "at": "late"},
    "e": {"grader": "f"},
}


@pytest.fixture
def runs(db):
    for name, fields in RUNS.items():
        db.document(f"runs/{name}").set(fields)
    return db.collection("runs")


def ids(documents):
    return "".join(document.id for document in documents)


def where(query, *conditions):
    for condition in conditions:
        query = query.where(filter=Where(*condition))
    return query


def test_filters(runs):
    assert ids(runs.get()) == "abcde"
    assert ids(where(runs, ("at", "==", 2)).get()) == "ab"
    assert ids(where(runs, ("at", ">=", 1)).get()) == "dab"
    assert ids(where(runs, ("status", "==", None)).get()) == "c"
    assert ids(where(runs, ("status", "!=", "open")).get()) == "bd"
    assert ids(where(runs, ("status", "in", ["open", "new"])).get()) == "a"
    assert ids(where(runs, ("tags", "array_contains", "x")).get()) == "d"
    assert ids(where(runs, ("grader", "==", "f"), ("status", "==", "done")).get()) == "d"
    assert ids(where(runs, ("__name__", ">", runs.document("c"))).get()) == "de"
    either = Or([Where("grader", "==", "g"), Where("status", "==", "open")])
    assert ids(runs.where(filter=either).get()) == "ab"
    with pytest.raises(exceptions.InvalidArgument):
        where(runs, ("at", "in", list(range(31)))).get()


def test_values_sort_by_type_first(db):
    values = [None, True, math.nan, -1.5, 2, datetime.now(UTC), "", b"", [0], {"a": 0}]
    for index, value in enumerate(reversed(values)):
        db.document(f"mixed/{index}").set({"v": value})
    assert ids(db.collection("mixed").order_by("v").get()) == "9876543210"


def test_cursors_page_through_ties_and_see_new_writes(runs):
    newest = runs.order_by("at", direction="DESCENDING")
    first = newest.limit(2).get()
    assert ids(first) == "cb"
    assert ids(newest.start_after(first[-1]).get()) == "ad"
    assert ids(newest.start_at([2]).end_before([1]).get()) == "ba"
    assert ids(newest.start_after([2]).get()) == "d"
    runs.document("a").delete()
    assert ids(newest.start_after(first[-1]).get()) == "d"


def test_select_count_and_sum(runs):
    assert runs.select(["status"]).limit(1).get()[0].to_dict() == {"status": "open"}
    assert where(runs, ("grader", "==", "f")).count().get()[0][0].value == 4
    assert runs.sum("at").get()[0][0].value == 5


def test_composite_indexes_serve_alone_or_merged(runs):
    by_grader = where(runs, ("grader", "==", "f")).order_by("at", direction="DESCENDING")
    assert ids(by_grader.get()) == "cad"
    assert ids(where(by_grader, ("status", "==", "done")).get()) == "d"


@pytest.mark.parametrize(
    "query",
    [
        lambda db: where(db.collection("runs"), ("grader", "==", "f")).order_by("at"),
        lambda db: where(db.collection("runs"), ("grader", "==", "f"), ("at", "<", 2)),
        lambda db: db.collection("runs").order_by("at").order_by("grader"),
        lambda db: db.collection("runs").order_by("__name__", direction="DESCENDING"),
        lambda db: where(db.collection("runs"), ("payload.n", "==", 1)),
        lambda db: db.collection("blobs").order_by("size"),
        lambda db: where(db.collection_group("runs"), ("grader", "==", "f")),
    ],
)
def test_a_query_without_its_index_is_refused(db, query):
    with pytest.raises(exceptions.FailedPrecondition, match="requires an index"):
        query(db).get()


def test_listing_and_deleting_reach_subcollections(db, runs):
    db.document("runs/z/errors/1").set({})
    db.document("runs/a/errors/2").set({})
    assert ids(runs.list_documents(page_size=2)) == "abcdez"
    assert ids(runs.document("z").collections()) == "errors"
    assert ids(db.collection_group("errors").get()) == "21"
    found = {d.id: d.exists for d in db.get_all([runs.document("a"), runs.document("z")])}
    assert found == {"a": True, "z": False}
    db.recursive_delete(runs.document("a"))
    assert ids(runs.list_documents()) == "bcdez"
