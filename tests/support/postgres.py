"""A real, throwaway PostgreSQL on loopback."""

import atexit
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import pg8000.native

HISTORY_SQL = Path(__file__).with_name("history.sql")


def programs():
    """The folder that holds initdb, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@cache
def closed_port():
    """A port that refuses connections. It stays bound, so that no test's server can take it."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    atexit.register(held.close)
    return held.getsockname()[1]


class Postgres:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self._names = itertools.count()

    def url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def connect(self, database):
        options = {"host": "127.0.0.1", "port": self.port, "database": database}
        return closing(pg8000.native.Connection("postgres", ssl_context=False, **options))

    def sql(self, database, statement, **values):
        with self.connect(database) as connection:
            return connection.run(statement, **values)

    def create(self, template="template0"):
        name = f"db{next(self._names)}"
        self.sql("postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def history(self, submissions, json_type="jsonb", habits=False):
        """A new database that holds the synthetic history."""
        name = self.create()
        variables = ["-v", f"submissions={submissions}", "-v", f"json_type={json_type}"]
        variables += ["-v", f"habits={habits}"]
        psql = [programs() / "psql", "-qX", self.url(name), *variables, "-f", HISTORY_SQL]
        subprocess.run(psql, check=True)
        return name

    def run(self, program, *arguments):
        """PostgreSQL refuses to run as root."""
        user = "postgres" if os.geteuid() == 0 else None
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory(prefix="regrade-pg-") as name:
        server = Postgres(Path(name), free_port())
        if os.geteuid() == 0:
            shutil.chown(name, "postgres")
        server.run("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-sync")
        options = f"-c listen_addresses=127.0.0.1 -p {server.port} -k {name} -c fsync=off"
        server.run("pg_ctl", "-l", server.folder / "log", "-o", options, "-w", "start")
        try:
            yield server
        finally:
            server.run("pg_ctl", "-m", "immediate", "stop")
