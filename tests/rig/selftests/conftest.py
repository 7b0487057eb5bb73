import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import firestore

from tests.rig import servers
from tests.rig.firestore import FakeFirestore, Indexes

INDEXES = {
    "indexes": [
        {
            "collectionGroup": "runs",
            "fields": [
                {"fieldPath": field, "order": "ASCENDING"},
                {"fieldPath": "at", "order": "DESCENDING"},
            ],
        }
        for field in ("grader", "status")
    ],
    "fieldOverrides": [
        {"collectionGroup": "runs", "fieldPath": "payload", "indexes": []},
        {"collectionGroup": "blobs", "fieldPath": "*", "indexes": []},
    ],
}


@pytest.fixture
def point_at(monkeypatch):
    def point(**addresses):
        for name, value in servers.environment(**addresses).items():
            monkeypatch.setenv(name, value)

    return point


@pytest.fixture
def connect(point_at):
    def client(address):
        point_at(firestore=address)
        return firestore.Client(project="rig", credentials=AnonymousCredentials())

    return client


@pytest.fixture
def fake():
    with FakeFirestore(Indexes(INDEXES)) as server:
        yield server


@pytest.fixture
def db(fake, connect):
    return connect(fake.address)
