"""Each context manager runs one server on a free loopback port and yields its address."""

import os
import selectors
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.rig.tools import installed
from tests.support.needs import ROOT
from tests.support.postgres import free_port

_START_SECONDS = 60


def environment(*, pubsub=None, storage=None, firestore=None):
    """Variables that point the Google clients at these servers, and at nothing off this machine."""
    nowhere = "127.0.0.1:9"
    return {
        "PUBSUB_EMULATOR_HOST": pubsub or nowhere,
        "STORAGE_EMULATOR_HOST": storage or f"http://{nowhere}",
        "FIRESTORE_EMULATOR_HOST": firestore or nowhere,
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": nowhere,
        "GCE_METADATA_IP": nowhere,
    }


@contextmanager
def running(command, **options):
    """A child process that is killed when the block ends."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_port(port, process):
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise RuntimeError(f"{process.args[0]} did not listen on port {port}")


@contextmanager
def _announcing(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running(command, text=True, **pipes, **options) as process:
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            ready = selector.select(_START_SECONDS)
        address = process.stdout.readline().strip() if ready else ""
        if not address:
            raise RuntimeError(f"{command[0]} did not announce its address")
        yield address


def pubsub():
    """Google's pstest; yields host:port."""
    return _announcing([installed("pubsub") / "pstest"])


def firestore(indexes=None):
    """The strict fake; yields host:port. `indexes` is a file to use instead of the deployed one."""
    options = ["--indexes", indexes] if indexes else []
    return _announcing([sys.executable, "-m", "tests.rig.firestore", *options], cwd=ROOT)


def independent_firestore():
    """@firestore-emulator/server; yields host:port."""
    modules = installed("firestore") / "node_modules"
    launcher = Path(__file__).parent / "launchers" / "firestore.cjs"
    return _announcing(["node", launcher], env={**os.environ, "NODE_PATH": str(modules)})


@contextmanager
def storage(port=None):
    """fake-gcs-server, in memory and with no buckets; yields its URL."""
    port = port or free_port()
    address = f"127.0.0.1:{port}"
    flags = {
        "backend": "memory",
        "scheme": "http",
        "host": "127.0.0.1",
        "port": port,
        "public-host": address,
        "external-url": f"http://{address}",
        "log-level": "error",
    }
    command = [installed("storage") / "fake-gcs-server", *(f"-{k}={v}" for k, v in flags.items())]
    with running(command) as process:
        wait_for_port(port, process)
        yield f"http://{address}"
