"""Copies a run from SQLite to Firestore."""

import threading
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from regrade.backends.embedded.store import SqliteStore
from regrade.engine.ports import Store
from regrade.engine.run import Run
from regrade.errors import RegradeError, StorageError

THREADS = 4


class Copier:
    """Copies a live run in the background, until the first failure."""

    def __init__(self, local: SqliteStore, remote: Store, run: Run) -> None:
        self._local, self._remote, self._run_id = local, remote, run.id
        self._given_up = threading.Event()
        self._pool = ThreadPoolExecutor(THREADS)
        self._opened = self._pool.submit(_put, remote, run)

    def add_commit(self, first: int) -> None:
        # Only the key waits here, so a slow Firestore costs no memory.
        self._pool.submit(self._copy_commit, first)

    def finish(self) -> None:
        try:
            self._pool.shutdown()
        finally:
            # After Ctrl-C, what still waits must not hold up the exit.
            self._given_up.set()

    def _copy_commit(self, first: int) -> None:
        if self._given_up.is_set():
            return
        try:
            self._opened.result()
            self._remote.commit(self._local.commit_at(self._run_id, first))
        except RegradeError:
            self._given_up.set()


def copy_finished(local: Store, remote: Store, run: Run) -> None:
    """Copy whatever is still missing. Firestore calls the run finished only once it has it all."""
    _put(remote, replace(run, status="reporting"))
    if remote.progress(run.id).tally.jobs != local.progress(run.id).tally.jobs:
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
