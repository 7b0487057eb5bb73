from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import reduce

import pytest
from google.api_core import exceptions
from google.cloud import firestore


def nested(levels):
    return reduce(lambda inner, _: {"a": inner}, range(levels), 1)


def test_set_replaces_and_masks_touch_only_their_fields(db):
    run = db.document("runs/a")
    run.set({"old": 1})
    run.set({"lanes": {"x": 1, "y": 2}, "gone": True})
    run.set({"lanes": {"a.b": 3}}, merge=True)
    run.update({"lanes.x": 9, "gone": firestore.DELETE_FIELD, "no.such": firestore.DELETE_FIELD})
    assert run.get().to_dict() == {"lanes": {"x": 9, "y": 2, "a.b": 3}}
    assert run.get(["lanes.y"]).to_dict() == {"lanes": {"y": 2}}


def test_a_commit_with_a_failing_write_writes_nothing(db):
    db.document("runs/marker").create({})
    batch = db.batch()
    batch.set(db.document("runs/earlier"), {"n": 1})
    batch.create(db.document("runs/marker"), {})
    with pytest.raises(exceptions.AlreadyExists):
        batch.commit()
    assert not db.document("runs/earlier").get().exists


def test_preconditions_hold(db):
    run = db.document("runs/a")
    with pytest.raises(exceptions.NotFound):
        run.update({"n": 0})
    first = run.set({"n": 1}).update_time
    assert run.set({"n": 1}).update_time == first
    run.update({"n": 2}, option=db.write_option(last_update_time=first))
    with pytest.raises(exceptions.FailedPrecondition):
        run.delete(option=db.write_option(last_update_time=first))
    assert run.get().get("n") == 2


def test_transforms(db):
    run = db.document("runs/a")
    run.set({"n": 2**63 - 2, "ids": ["a", "b"], "top": 5, "emptied": ["x"]})
    run.update(
        {
            "n": firestore.Increment(5),
            "lane.done": firestore.Increment(0.5),
            "ids": firestore.ArrayUnion(["b", "c", "c"]),
            "emptied": firestore.ArrayRemove(["x"]),
            "top": firestore.Maximum(3),
            "at": firestore.SERVER_TIMESTAMP,
        }
    )
    stored = run.get().to_dict()
    assert isinstance(stored.pop("at"), datetime)
    assert stored == {
        "n": 2**63 - 1,
        "lane": {"done": 0.5},
        "ids": ["a", "b", "c"],
        "emptied": [],
        "top": 5,
    }


def test_racing_markers_count_once_each(db):
    def count(marker):
        batch = db.batch()
        batch.set(db.document("runs/a"), {"n": firestore.Increment(1)}, merge=True)
        batch.create(db.document(f"runs/a/markers/{marker}"), {})
        with suppress(exceptions.AlreadyExists):
            batch.commit()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, sorted(list(range(10)) * 4)))
    assert db.document("runs/a").get().get("n") == 10


@pytest.mark.parametrize(
    ("fits", "too_much", "complaint"),
    [
        # The name is 23 bytes, the field name 2, the terminator 1 and the document's overhead 32.
        (lambda: {"s": "x" * (2**20 - 58)}, lambda: {"s": "x" * (2**20 - 57)}, "1 MiB"),
        (lambda: {"m": nested(20)}, lambda: {"m": nested(21)}, "deeper"),
        (lambda: {"m": [{"row": [1]}]}, lambda: {"m": [[1]]}, "nested array"),
        (lambda: {"m": [{"__x": 1}]}, lambda: {"m": [{"__x__": 1}]}, "reserved"),
        (lambda: {"k" * 1500: 1}, lambda: {"é" * 751: 1}, "1,500"),
        (
            lambda: {"payload": list(range(40_000))},
            lambda: {"indexed": list(range(40_000))},
            "index entries",
        ),
    ],
    ids=["size", "depth", "arrays", "reserved", "name", "index"],
)
def test_document_limits(db, fits, too_much, complaint):
    db.document("runs/a").set(fits())
    with pytest.raises(exceptions.InvalidArgument, match=complaint):
        db.document("runs/a").set(too_much())


@pytest.mark.parametrize("document_id", ["..", "__x__", "x" * 1501], ids=len)
def test_bad_ids_are_refused(db, document_id):
    with pytest.raises(exceptions.InvalidArgument):
        db.collection("runs").document(document_id).set({})


def test_a_commit_holds_ten_mebibytes_however_many_writes(db):
    def commit(count, size):
        batch = db.batch()
        for index in range(count):
            batch.set(db.document(f"blobs/{index}"), {"b": bytes(size)})
        return batch.commit()

    assert len(commit(501, 20_000)) == 501
    with pytest.raises(exceptions.InvalidArgument, match="10 MiB"):
        commit(11, 10**6)


def test_the_bill_counts_what_firestore_charges_for(db, fake):
    for name in "abc":
        db.document(f"runs/{name}").set({})
    db.document("runs/c").delete()
    db.document("runs/missing").get()
    db.collection("runs").offset(1).get()
    db.collection("empty").get()
    db.collection("runs").count().get()
    assert fake.billed() == {"reads": 5, "writes": 3, "deletes": 1}
    fake.reset()
    assert fake.billed() == {"reads": 0, "writes": 0, "deletes": 0}
    assert not db.document("runs/a").get().exists


@pytest.mark.parametrize("after_applying", [False, True])
def test_an_outage_loses_the_request_or_only_its_reply(db, fake, after_applying):
    run = db.document("runs/a")
    with fake.outage(methods=["Commit"], calls=1, after_applying=after_applying):
        with pytest.raises(exceptions.ServiceUnavailable):
            run.set({}, retry=None)
        assert run.get().exists == after_applying
        run.set({})
    with fake.outage("PERMISSION_DENIED"), pytest.raises(exceptions.PermissionDenied):
        run.get()
    assert run.get().exists


def test_transactions_are_refused_rather_than_imitated(db):
    with pytest.raises(exceptions.MethodNotImplemented):
        db.transaction()._begin()
