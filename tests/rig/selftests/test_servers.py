import socket

import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from tests.rig import servers, tools
from tests.rig.firestore import FirestoreControl


def test_the_fake_is_steered_from_another_process_and_stops_with_its_block(connect):
    with servers.firestore() as address:
        connect(address).document("runs/a").set({"n": 1})
        assert FirestoreControl(address).billed()["writes"] == 1
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address.split(":"))


def test_the_independent_firestore_stores_a_document(connect):
    with servers.independent_firestore() as address:
        run = connect(address).document("runs/a")
        run.set({"n": 1})
        assert run.get().to_dict() == {"n": 1}


def test_storage_keeps_the_first_of_two_write_once_uploads(point_at):
    with servers.storage() as url:
        point_at(storage=url)
        client = storage.Client(project="rig", credentials=AnonymousCredentials())
        bucket = client.create_bucket("reports")
        bucket.blob("report").upload_from_string("first", if_generation_match=0)
        with pytest.raises(exceptions.PreconditionFailed):
            bucket.blob("report").upload_from_string("second", if_generation_match=0)
        assert [blob.download_as_text() for blob in bucket.list_blobs()] == ["first"]


@pytest.mark.parametrize(
    ("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)]
)
def test_a_missing_tool_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match=r"install\.sh"):
        tools.installed("nothing")
