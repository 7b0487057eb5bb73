"""Wrote fixtures/ with the released commit 4eb7829. Never write them with a later one.

In a checkout of that commit, after `make setup`:

    PYTHONPATH=. .venv/bin/python -B PATH/TO/tests/released/write.py

Its `regrade` command writes the local runs, and its functions, on its rig, the cloud's.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
import zlib
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import snapshots
import world
from google.cloud import firestore, pubsub_v1

from tests.classroom.conftest import Course, shell
from tests.cloud.system import BUCKET, PROJECT, cloud_system
from tests.onehop import world as translator
from tests.rig import servers
from tests.support.graders import grader_server
from tests.support.postgres import postgres

REGRADE = Path(sys.executable).with_name("regrade")
WORK = Path("/tmp/regrade-fixture")
STOP_EARLY = ["--max_concurrency", 1, "--max_error_threshold", 3]


def regrade(*words):
    done = subprocess.run([REGRADE, *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode != 2, done.stderr
    return done.stdout


def run(*words):
    return json.loads(regrade(*words, "--json"))["run_id"]


def from_file(rows):
    return ["--from_file", world.write_rows("history.jsonl", rows)]


def from_query(rows):
    Path("history.sql").write_text(
        f"SELECT * FROM jsonb_to_recordset($${json.dumps(rows)}$$) AS t(id text, response jsonb,"
        " answer jsonb, grade numeric, area text, grade_params jsonb, feedback text, error text)"
    )
    return ["--query_file", "history.sql"]


def replay(wire, url, rows, function, source=from_file):
    grader = ["--endpoint", url, "--api_mode", wire, "--eval_function_name", function]
    return ["run", *grader, *source(rows), "--seed", 0.5]


def finished(wire):
    """A red run, what was decided about it, and the run after that."""
    function = world.FUNCTIONS[wire]
    named = ["--eval_function_name", function]
    with world.at_the_recorded_address(world.candidate()) as url:
        words = replay(wire, url, world.HISTORY, function)
        first = run(*words)
        regrade("accept", *named, "--ids", "accepted-verdict", "--reason", "a fix")
        regrade("accept", *named, "--ids", "accepted-exception", "--reason", "bad input")
        regrade("exclusions", *named, "add", "--ids", "excluded", "--reason", "a broken question")
        with grader_server(world.production) as baseline:
            settled = run(*words, "--baseline_endpoint", baseline.url)
        stopped = run(*replay(wire, url, world.LONG_HISTORY, f"{function}Stopped"), *STOP_EARLY)
    return {f"{wire}-first": first, f"{wire}-settled": settled, f"{wire}-stopped": stopped}


def killed(wire):
    answer, asked, enough = world.candidate(), [], threading.Event()

    def slowly(payload):
        asked.append(payload)
        if len(asked) == 10:
            enough.set()
        time.sleep(0.6)
        return answer(payload)

    function = f"{world.FUNCTIONS[wire]}Killed"
    with world.at_the_recorded_address(slowly) as url:
        words = [*replay(wire, url, world.LONG_HISTORY, function), "--max_concurrency", 1]
        with servers.running([REGRADE, *map(str, words)]):
            assert enough.wait(60)
    return {f"{wire}-killed": listed()[0]["run_id"]}


def listed():
    return json.loads(regrade("runs", "--limit", 100, "--json"))


def models():
    with world.at_the_recorded_address(world.model) as url:
        dataset = [
            "--dataset",
            world.write_rows("prompts.jsonl", world.PROMPTS),
            "--id_field",
            "id",
        ]
        words = ["eval", *dataset, "--sut", "openai:m", "--base_url", url]
        return {
            "model": run(*words),
            "model-stopped": run(*words, *STOP_EARLY, "--max_error_threshold", 2),
        }


def one_hop():
    Path("kp.json").write_text(json.dumps({"infores": "kp1", "edges": [translator.EDGE]}))
    with translator.running() as services:
        url = services.service("kp1", lambda _query: translator.reply())
        return {"onehop": run("onehop", *services.lookups, "--test_data", "kp.json", "--url", url)}


def classroom():
    course = Course(Path.cwd(), regrade)
    course.folder.mkdir()
    course.set_tests(shell("cat answer", "42", name="01"))
    course.student("student-a", {"answer": "42"})
    course.student("student-b", {"answer": "41"})
    with chdir(course.folder):
        course.grade("class")
    return {"classroom": listed()[0]["run_id"]}


def replays():
    runs = {}
    for wire in world.FUNCTIONS:
        runs |= finished(wire) | killed(wire)
    return runs


@contextmanager
def writing(name, **variables):
    """An empty working folder and home; yields the fixture's folder."""
    work, folder = WORK / name, snapshots.FIXTURES / name
    work.mkdir(parents=True)
    folder.mkdir(parents=True)
    own = {"PATH": os.defpath, "HOME": str(work), "REGRADE_HOME": str(work / ".regrade")}
    own |= {"USER": "maintainer", "PYTHONDONTWRITEBYTECODE": "1"}
    with chdir(work), patch.dict(os.environ, own | variables, clear=True):
        yield folder


def save_index(folder, runs):
    """Each run's name in the tests, with what the release itself said of it."""
    listing = {row["run_id"]: row for row in listed()}
    index = {name: listing[run_id] for name, run_id in runs.items()}
    for name, row in index.items():
        if name.endswith(("-first", "-settled")):
            causes = json.loads(regrade("analyze", "--run_id", row["run_id"], "--json"))["causes"]
            row["groups"] = {cause["id"]: cause["what"] for cause in causes}
    snapshots.save_json(folder / "runs.json", index)


def write_sqlite():
    with writing("sqlite") as folder:
        runs = replays() | models() | one_hop() | classroom()
        snapshots.save_home(Path(".regrade"), folder)
        save_index(folder, runs)


def write_firestore():
    with servers.firestore() as address:
        variables = servers.environment(firestore=address)
        with writing("firestore", GCP_PROJECT_ID=PROJECT, **variables) as folder:
            runs = replays() | models() | one_hop()
            snapshots.save_home(Path(".regrade"), folder)
            snapshots.save_firestore(firestore.Client(PROJECT), folder)
            save_index(folder, runs)


def queued(system, words):
    """Starts a run that no worker hears of. Returns its id and its messages."""
    subscriber = pubsub_v1.SubscriberClient()
    name = f"projects/{PROJECT}/subscriptions/copy"
    topic = f"projects/{PROJECT}/topics/records"
    subscriber.create_subscription(name=name, topic=topic, ack_deadline_seconds=60)
    for worker in system.workers:
        worker.kill()
    with servers.running([REGRADE, *map(str, words)], stderr=subprocess.PIPE, text=True) as process:
        run_id = process.stderr.readline().split()[1].rstrip(":")
    pulled = subscriber.pull(subscription=name, max_messages=100).received_messages
    messages = [
        {
            "ordering_key": each.message.ordering_key,
            "attributes": dict(each.message.attributes),
            "data": zlib.decompress(each.message.data).decode(),
        }
        for each in pulled
    ]
    return run_id, messages


def write_cloud():
    with (
        postgres() as database,
        cloud_system(workers=1, env={"DATABASE_URL": database.url("postgres")}) as system,
        writing("cloud", **system.cli_environment) as folder,
        world.at_the_recorded_address(world.candidate()) as url,
    ):
        cloud = ["--cloud", system.url]
        runs = {}
        for wire, function in world.FUNCTIONS.items():
            words = replay(wire, url, world.HISTORY, function, from_query)
            runs[f"{wire}-first"] = run(*words, *cloud)
            words = replay(wire, url, world.LONG_HISTORY, f"{function}Stopped", from_query)
            runs[f"{wire}-stopped"] = run(*words, *STOP_EARLY, *cloud)
        system.settle()
        words = replay("mued", url, world.LONG_HISTORY, "oldMuedQueued", from_query)
        runs["mued-queued"], messages = queued(system, [*words, "--max_concurrency", 2, *cloud])
        snapshots.save_json(folder / "messages.json", messages)
        snapshots.save_firestore(firestore.Client(PROJECT), folder)
        snapshots.save_bucket(system.storage, BUCKET, folder)
        save_index(folder, runs)


if __name__ == "__main__":
    for stale in (WORK, snapshots.FIXTURES):
        shutil.rmtree(stale, ignore_errors=True)
    write_cloud()
    write_sqlite()
    write_firestore()
