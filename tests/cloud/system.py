"""The whole system on loopback: the deployed bundles under functions-framework, on the rig.

    with cloud_system(secrets={"key": "value"}, env={"DATABASE_URL": url}) as system:
        cli("run", "--cloud", system.url, ...)        # Or: system.post("/", {...}).
        system.wait(run_id), system.logs("worker")
        os.environ.update(system.cli_environment)     # The CLI then sees the system's Firestore.

127.0.0.1 is the one allowed host, and every secret is listed for it. Starting takes some seconds,
so share a system between tests.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import requests

from regrade import wiring
from scripts import bundle
from tests.cloud.secret_manager import secret_manager
from tests.rig import servers
from tests.rig.firestore import FirestoreControl
from tests.rig.relay import PushRelay, settle

PROJECT, BUCKET = "rig", "rig-runs"


def create_bucket(storage, name=BUCKET):
    url = f"{storage}/storage/v1/b?project={PROJECT}"
    requests.post(url, json={"name": name}, timeout=10).raise_for_status()


class Function:
    """One instance. It keeps its port when it is killed and started again."""

    def __init__(self, name, folder, env):
        self.name, self.folder, self.env = name, folder, env
        self.port = servers.free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder.parent / f"{name}-{self.port}.log"
        self.process = None

    def launch(self):
        command = [sys.executable, "-m", "functions_framework", "--target", self.name]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--host", "127.0.0.1", "--port", str(self.port)],
                cwd=self.folder,
                # The bundle's own copy of the package, ahead of the installed one.
                env={**self.env, "PYTHONPATH": str(self.folder), "HOME": str(self.folder)},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def ready(self):
        try:
            servers.wait_for_port(self.port, self.process)
        except RuntimeError as error:
            raise RuntimeError(f"{self.name} did not start:\n{self.log.read_text()}") from error

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None
            # gunicorn's child holds the port a moment longer, and would pass for the next instance.
            with suppress(OSError):
                while True:
                    socket.create_connection(("127.0.0.1", self.port), 1).close()
                    time.sleep(0.01)


class System:
    def __init__(self, stack, secrets, env, workers, ack_deadline, allowed_hosts, patience):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="regrade-cloud-")))
        self.secrets, self.ack_deadline = secrets, ack_deadline
        self.pubsub = stack.enter_context(servers.pubsub())
        self.storage = stack.enter_context(servers.storage())
        self.firestore = FirestoreControl(stack.enter_context(servers.firestore()))
        create_bucket(self.storage)
        self.cli_environment = {
            **servers.environment(
                pubsub=self.pubsub, storage=self.storage, firestore=self.firestore.address
            ),
            "GCP_PROJECT_ID": PROJECT,
        }
        self.environment = {
            **self.cli_environment,
            "SECRET_MANAGER_EMULATOR_HOST": stack.enter_context(secret_manager(PROJECT, secrets)),
            "REGRADE_BUCKET": BUCKET,
            "REGRADE_RECORDS_TOPIC": "records",
            "REGRADE_FINISHED_TOPIC": "finished",
            "REGRADE_ALLOWED_HOSTS": json.dumps(allowed_hosts),
            "REGRADE_ACK_DEADLINE": str(ack_deadline),
        }
        bundle.write(folder)
        for name in bundle.FUNCTIONS:
            with zipfile.ZipFile(folder / f"{name}.zip") as source:
                source.extractall(folder / name)
        # Google sets LOG_EXECUTION_ID, which has the framework rewrite every line that is logged.
        platform = {"PATH": os.environ["PATH"], "THREADS": "16", "LOG_EXECUTION_ID": "true"}
        own = {**platform, **self.environment, **env}
        no_database = {name: value for name, value in own.items() if name != "DATABASE_URL"}
        self.start = Function("start", folder / "start", own)
        self.workers = [Function("worker", folder / "worker", no_database) for _ in range(workers)]
        sweeping = {"REGRADE_ACK_DEADLINE": str(patience / 3)} if patience else {}
        self.aggregator = Function("aggregator", folder / "aggregator", no_database | sweeping)
        self.functions = [self.start, *self.workers, self.aggregator]
        self.url = self.start.url
        for function in self.functions:
            stack.callback(function.kill)
            function.launch()
        for function in self.functions:
            function.ready()
        self._relays = stack.enter_context(ExitStack())
        self.deliver()

    @contextmanager
    def another(self, like, **env):
        """One more instance of a function, with other settings. Add its URL to a relay's."""
        function = Function(like.name, like.folder, {**like.env, **env})
        try:
            function.launch()
            function.ready()
            yield function
        finally:
            function.kill()

    def deliver(self, records=None, finished=None, max_attempts=10, ordered_finish=True):
        """Replace the push subscriptions, with these `Faults`. What was queued is dropped."""
        self._relays.close()

        def relay(topic, functions, **options):
            path, urls = f"projects/{PROJECT}/topics/{topic}", [each.url for each in functions]
            options.update(ack_deadline=self.ack_deadline, max_attempts=max_attempts)
            return self._relays.enter_context(PushRelay(self.pubsub, path, urls, **options))

        self.records = relay("records", self.workers, faults=records)
        self.finished = relay(
            "finished", [self.aggregator], faults=finished, ordered=ordered_finish
        )

    def settle(self, timeout=120):
        settle(self.records, self.finished, timeout=timeout)

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def post(self, path, body=None, headers=None):
        return requests.post(self.url + path, json=body, headers=headers, timeout=600)

    def sweep(self):
        return requests.post(f"{self.aggregator.url}/sweep", timeout=60)

    def wait(self, run_id, timeout=120):
        """The run's state, once it has finished."""
        deadline = time.monotonic() + timeout
        while not (state := self.get(f"/runs/{run_id}").json()).get("finished"):
            assert time.monotonic() < deadline, f"{state}\n{self.log_text()}"
            time.sleep(0.05)
        return state

    def outcomes(self, run_id):
        """Each stored outcome, as a record's id and its status."""
        with patch.dict(os.environ, self.cli_environment):
            commits = list(wiring.firestore(PROJECT, "(default)").commits(run_id))
        return [(o.id, o.status) for c in commits for result in c.results for o in result.outcomes]

    def log_text(self, name=None):
        return "".join(each.log.read_text() for each in self.functions if name in (None, each.name))

    def logs(self, name=None, **matching):
        lines = self.log_text(name).splitlines()
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if matching.items() <= entry.items()]


@contextmanager
def cloud_system(
    *, secrets=None, env=None, workers=2, ack_deadline=600, allowed_hosts=None, patience=None
):
    """With `patience`, a sweep finds a run overdue after that many seconds."""
    secrets = dict(secrets or {})
    with ExitStack() as stack:
        hosts = allowed_hosts or {"127.0.0.1": list(secrets)}
        yield System(stack, secrets, env or {}, workers, ack_deadline, hosts, patience)
