"""A strict, in-memory Firestore that speaks gRPC to the real client."""

from tests.rig.firestore.indexes import Indexes
from tests.rig.firestore.server import FakeFirestore, FirestoreControl

__all__ = ["FakeFirestore", "FirestoreControl", "Indexes"]
