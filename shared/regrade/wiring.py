"""The one place that knows which suites, backends and reports exist."""

import os
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from regrade.backends.embedded.files import FolderFiles
from regrade.backends.embedded.queue import LocalQueue
from regrade.backends.embedded.runner import Runner
from regrade.backends.embedded.store import SqliteStore
from regrade.backends.google import credentials
from regrade.engine.ports import Store
from regrade.engine.run import Run
from regrade.engine.services import Services, rebuild_suite
from regrade.engine.settings import did_you_mean
from regrade.engine.suite import Suite
from regrade.errors import StorageError, UsageError
from regrade.inputs.paths import absolute
from regrade.reports import REPORTS, findings

if TYPE_CHECKING:
    from regrade.backends.google.firestore.store import FirestoreStore
    from regrade.cloud.deployment import Deployment

SUITES = {
    "replay": "regrade.suites.replay.suite:ReplaySuite",
    "models": "regrade.suites.models.suite:ModelSuite",
    "classroom": "regrade.suites.classroom.suite:ClassroomSuite",
    "onehop": "regrade.suites.onehop.suite:OneHopSuite",
}


def suite_type(name: str) -> type[Suite[Any]]:
    """A bundled suite, or one that a package offers under the entry point `regrade.suites`."""
    kind: type[Suite[Any]] = resolve_name(SUITES.get(name) or _installed_suite(name))
    return kind


def _installed_suite(name: str) -> str:
    from importlib.metadata import entry_points

    installed = entry_points(group="regrade.suites")
    if name not in installed.names:
        hint = did_you_mean(name, [*SUITES, *installed.names])
        raise UsageError(f"suite: there is none called {name!r}{hint}")
    return installed[name].value


def home() -> Path:
    return absolute(os.environ.get("REGRADE_HOME") or ".regrade")


def local(folder: Path | None = None) -> Runner:
    """Work in this process. `local().services` is how commands reach the store and files.

    Given a folder, everything stays in it, whatever the environment says.
    """
    project = None if folder else credentials.project()
    folder = folder or home()
    _prepare(folder)
    queue = LocalQueue()
    sqlite = SqliteStore(folder / "regrade.sqlite")
    store: Store = sqlite
    if project:
        from regrade.backends.google.mirror import MirroredStore

        database = os.environ.get("FIRESTORE_DATABASE", "").strip() or "(default)"
        store = MirroredStore(sqlite, firestore(project, database))
    services = Services(store, FolderFiles(folder), queue, suite_type, REPORTS)
    return Runner(services, queue, folder / "locks")


@cache
def deployment() -> "Deployment":
    """What a cloud function works with. No service is reached until one is needed."""
    from regrade.backends.google.files import BucketFiles
    from regrade.backends.google.pubsub import Publisher
    from regrade.backends.google.queue import MessageQueue
    from regrade.backends.google.secrets import Secrets
    from regrade.cloud.deployment import Deployment
    from regrade.cloud.settings import CloudSettings

    settings = CloudSettings.from_environment(os.environ)
    store = firestore(settings.project, settings.database)
    files = BucketFiles(settings.project, settings.bucket)
    send = Publisher(settings.project).send
    queue = MessageQueue(send, files, settings.records_topic, settings.finished_topic)
    services = Services(store, files, queue, suite_type, REPORTS, settings.allowed_hosts)
    secrets = Secrets(settings.project)
    return Deployment(settings, services, queue, secrets.read, files.names, store.link)


def firestore(project: str, database: str) -> "FirestoreStore":
    from regrade.backends.google.firestore.store import FirestoreStore

    return FirestoreStore(project, database, lambda run: partial(findings.document, suite_of(run)))


def suite_of(run: Run) -> Suite[Any]:
    return rebuild_suite(suite_type, run)


def _prepare(folder: Path) -> None:
    try:
        if not folder.is_dir():
            # Students' work is kept here: private to the user, and out of version control.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        (folder / "locks").mkdir(exist_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot use {folder} as REGRADE_HOME: {error.strerror}") from error
