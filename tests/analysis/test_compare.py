from regrade.engine.model import Finding, Outcome, Result
from tests.analysis.replaying import FUNCTION, says, submission
from tests.analysis.stored import finished_run
from tests.support.toy import ToySettings, ToySuite

STATES = ("passed", "failed", "errored", "skipped", "absent")


def toy_run(statuses, marks=None):
    results = [
        Result(
            [
                Outcome(
                    status,
                    (Finding("errors", "Wrong", "It is wrong."),) * (status == "failed"),
                    measurements=(marks or {}).get(name),
                    id=name,
                )
            ]
        )
        for name, status in statuses.items()
        if status != "absent"
    ]
    return finished_run(ToySuite(ToySettings()), results).run.id


def test_every_pair_of_outcomes_has_its_list(cli):
    pairs = {f"{a} {b}": (a, b) for a in STATES for b in STATES}
    runs = [toy_run({name: pair[side] for name, pair in pairs.items()}) for side in (0, 1)]
    report = cli("compare", *runs, "--json").json
    lists = {name: {entry["id"] for entry in report[name]} for name in report["counts"]}
    assert lists == {
        "newly_failing": {"passed failed"},
        "fixed": {"failed passed"},
        "still_failing": {"failed failed"},
        "excused": set(),
        "failing_not_judged_before": {f"{a} failed" for a in STATES[2:]},
        "not_rechecked": {f"{a} {b}" for a in ("failed", "errored") for b in STATES[2:]},
        "newly_errored": {f"{a} errored" for a in ("passed", "skipped", "absent")},
        "recovered": {"errored passed"},
        "measurements_changed": set(),
    }
    assert (report["in_both"], report["only_in_a"], report["only_in_b"]) == (16, 4, 4)


def test_changed_marks_are_listed_even_where_the_outcome_is_the_same(cli):
    statuses = {"ada": "failed", "bob": "passed"}
    first = toy_run(statuses, {"ada": {"mark": 4, "tests": 9}, "bob": {"mark": 10}})
    second = toy_run(statuses, {"ada": {"mark": 7.5, "tests": 9}, "bob": {"mark": 10}})
    assert "Changed measurements: 1\n  ada  mark 4 -> 7.5\n" in cli("compare", first, second).out


def test_replays_are_described_and_an_accepted_change_is_not_called_fixed(replay, cli):
    rows = [submission(name, name, 1) for name in ("mended", "accepted", "broken")]
    first = replay(rows, says("broken")).report["run_id"]
    cli("accept", *FUNCTION, "--ids", "accepted")
    second = replay(rows, says("mended")).report["run_id"]
    out = cli("compare", first, second).out
    assert "Newly failing: 1\n  broken  Response: broken  Answer: right  Recorded as" in out
    assert "Fixed: 1\n  mended  (in A) Response: mended  Answer: right  Recorded as" in out
    assert "(accepted, revoked or stale): 1\n  accepted" in out
    assert "later run" not in out and "later run" in cli("compare", second, first).out
    other = cli("compare", first, toy_run({"a": "passed"}))
    assert other.code == 2 and "no record in common" in other.err
    assert cli("compare", first, "nope").code == 2
