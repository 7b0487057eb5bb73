"""Tries what a run needs of Firestore, quickly and without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError

from regrade.backends.google.calls import ONE_ATTEMPT
from regrade.backends.google.firestore.database import Database
from regrade.errors import StorageError

_ONCE = {**ONE_ATTEMPT, "timeout": 10.0}
SIGN_IN = (
    "Put a service account's key in GOOGLE_CREDENTIALS_JSON, or run"
    " `gcloud auth application-default login`."
)
_REMEDIES: dict[type[Exception], str] = {
    GoogleAuthError: SIGN_IN,
    exceptions.Unauthenticated: SIGN_IN,
    exceptions.PermissionDenied: "Enable the Firestore API, and give this account"
    " roles/datastore.user in the project that GCP_PROJECT_ID names.",
    exceptions.NotFound: "Create the database, or name it in FIRESTORE_DATABASE.",
    exceptions.FailedPrecondition: "Use a database in Native mode, with the indexes in"
    " infra/firestore.indexes.json. Deploying creates them.",
    exceptions.GoogleAPIError: "Check the credentials, and that this machine reaches Firestore."
    " To work without it, unset GCP_PROJECT_ID and GOOGLE_CREDENTIALS_JSON.",
}


class TrialError(StorageError):
    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.remedy = remedy


def try_out(db: Database, absent: Any, listing: Any) -> None:
    """`absent` is a document that does not exist, and `listing` a query that needs an index."""
    with _trying("read"):
        absent.get(**_ONCE)
    # An update needs the right to write, and then finds nothing to change.
    with _trying("write to"), suppress(exceptions.NotFound):
        batch = db.client.batch()
        batch.update(absent, {"finished": True})
        batch.commit(**_ONCE)
    with _trying("list runs in"):
        list(listing.limit(1).stream(**_ONCE))


@contextmanager
def _trying(action: str) -> Iterator[None]:
    try:
        yield
    except tuple(_REMEDIES) as error:
        remedy = next(text for kind, text in _REMEDIES.items() if isinstance(error, kind))
        raise TrialError(f"Cannot {action} Firestore: {str(error)[:400]}", remedy) from None
