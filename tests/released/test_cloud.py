"""Today's functions take over from those of release 4eb7829."""

import json
import zlib
from pathlib import Path

from google.cloud import pubsub_v1

from tests.cloud.system import PROJECT
from tests.released import world
from tests.released.test_local import BOTH_WIRES, assert_resumed_whole
from tests.support.graders import request_parts


@BOTH_WIRES
def test_a_finished_run_keeps_its_verdict_and_reports(upgraded, wire):
    system, stored = upgraded
    run_id = stored[f"{wire}-first"]
    state = system.get(f"/runs/{run_id}").json()
    assert (state["verdict"], state["exit_code"], state["sampled"]) == ("failed", 1, 17)
    assert state["progress"]["passed"] == stored.listed[f"{wire}-first"]["passed"]
    assert state["progress"]["failed"] == 10
    report = system.get(f"/runs/{run_id}/reports/report_data.json").content
    assert report == (stored.folder / f"bucket/runs/{run_id}/report_data.json").read_bytes()


@BOTH_WIRES
def test_a_stopped_run_resumes(upgraded, cli, serve, wire):
    system, stored = upgraded
    grader = serve(world.candidate())
    resume = ("resume", stored[f"{wire}-stopped"], "--cloud", system.url, "--report_dir", "out")
    done = cli(*resume, "--endpoint", grader.url, "--allow_new_endpoint")
    assert_resumed_whole(done, grader, wire, already_judged=9)
    assert Path("out/report.html").exists()


def test_messages_that_were_waiting_are_worked(upgraded, recorded_address, monkeypatch):
    system, stored = upgraded
    grade, asked = world.candidate(), []

    def answer(payload):
        asked.append(payload)
        return grade(payload)

    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", system.pubsub)
    ordered = pubsub_v1.types.PublisherOptions(enable_message_ordering=True)
    publisher = pubsub_v1.PublisherClient(publisher_options=ordered)
    with recorded_address(answer):
        for message in json.loads((stored.folder / "messages.json").read_text()):
            data, key = zlib.compress(message["data"].encode()), message["ordering_key"]
            publisher.publish(f"projects/{PROJECT}/topics/records", data, key).result(30)
        state = system.wait(stored["mued-queued"])
    assert (state["status"], state["verdict"]) == ("completed", "failed")
    assert (state["progress"]["passed"], state["progress"]["failed"]) == (8, 4)
    assert all("submission" in payload for payload in asked)
    sent = {request_parts(payload)[0] for payload in asked}
    assert sent == {row["response"] for row in world.LONG_HISTORY}
