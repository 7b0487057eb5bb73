"""Publishes a run of this machine to Firestore: its progress as it goes, and all of it at the end.

SQLite always has the run first, so Firestore can neither slow it nor lose it.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from regrade.backends.embedded.store import SqliteStore
from regrade.engine.ports import Store
from regrade.engine.run import Run
from regrade.errors import RegradeError, StorageError

THREADS = 4
POLL_SECONDS = 0.5


class LiveCopy:
    """Copies a run's commits in the background, until it is closed or first fails."""

    def __init__(self, local: SqliteStore, remote: Store, run: Run) -> None:
        self._local, self._remote, self._run = local, remote, run
        self._closing = threading.Event()
        # A daemon, so that a second Ctrl-C need not wait for Firestore.
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Wait for the commits so far."""
        self._closing.set()
        self._thread.join()

    def _follow(self) -> None:
        # `publish` copies whatever is missing, and reports a failure that lasts.
        with suppress(RegradeError), ThreadPoolExecutor(THREADS) as pool:
            _put(self._remote, self._run)
            position, closing = 0, False
            while not closing:
                closing = self._closing.wait(POLL_SECONDS)
                firsts, position = self._local.commits_since(self._run.id, position)
                list(pool.map(self._copy_commit, firsts))

    def _copy_commit(self, first: int) -> None:
        self._remote.commit(self._local.commit_at(self._run.id, first))


def publish(local: Store, remote: Store, run: Run) -> None:
    """Copy whatever is still missing. Firestore calls the run finished only once it has it all."""
    _put(remote, replace(run, status="reporting"))
    if run.plan and remote.progress(run.id).tally.jobs != local.progress(run.id).tally.jobs:
        for commit in local.commits(run.id):
            if remote.committed(run.id, commit.first) is None:
                remote.commit(commit)
    _put(remote, run)


def _put(remote: Store, run: Run) -> None:
    def overwrite(standing: Run) -> Run:
        if standing.created_at != run.created_at:
            raise StorageError(f"Firestore already has another run called {run.id}.")
        return run

    if not remote.create_run(run):
        remote.update_run(run.id, overwrite)
