"""Grader replay: a test for each sampled submission, or one test with all of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pytest

from regrade.pytest_plugin import session

if TYPE_CHECKING:
    from regrade.app.results import Record, RunResult
    from regrade.app.samples import Sample

POINTWISE, BATCH = "replay_row_pointwise", "replay_rows_batch"
_REPLAYS = pytest.StashKey[list["_Replay"]]()


@dataclass
class ReplayRow:
    submission_id: str
    passed: bool
    """As `regrade run` judges it, with accepted verdicts and the baseline."""
    message: str
    """What changed, if anything did."""
    input_data: Any
    """The request that was sent."""
    recorded_grade: float | None
    grade: float | None
    """None if the grader raised an exception, or its reply was malformed."""
    feedback: Any


@dataclass(repr=False)
class _Replay:
    name: str
    flags: dict[str, Any]
    sample: "Sample"


@dataclass(repr=False)
class _Wanted:
    replay: _Replay
    ids: list[str]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "replay(eval_function_name, endpoint=None, **settings):"
        f" the history and grader behind the fixtures {POINTWISE} and {BATCH}",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    mark = session.marker(metafunc, "replay", POINTWISE, BATCH)
    if not mark:
        return
    positional = dict(zip(["eval_function_name"], mark.args, strict=False))
    # A fixed seed, so that a failing test can be run again by its id.
    flags = {"seed": 0.0, "max_error_threshold": 1.0, **positional, **mark.kwargs}
    for name in ("from_file", "query_file"):
        if flags.get(name):
            flags[name] = metafunc.definition.path.parent / flags[name]
    with session.explained():
        replay = _sampled(metafunc.config, flags)
    name = flags.get("eval_function_name", "replay")
    ids = sorted(replay.sample.ids)
    if not ids:
        pytest.fail(f"regrade: nothing was sampled for {name}", pytrace=False)
    if POINTWISE in metafunc.fixturenames:
        each_row = [pytest.param(_Wanted(replay, [each]), id=f"{name}-{each}") for each in ids]
        metafunc.parametrize(POINTWISE, each_row, indirect=True)
    else:
        metafunc.parametrize(BATCH, [pytest.param(_Wanted(replay, ids), id=name)], indirect=True)


def _sampled(config: pytest.Config, flags: dict[str, Any]) -> _Replay:
    import msgspec

    import regrade

    replays = config.stash.setdefault(_REPLAYS, [])
    for replay in replays:
        if replay.flags == flags:
            return replay
    name, home = f"replay-{len(replays)}", session.options(config).home

    def draw() -> bytes:
        return msgspec.json.encode(regrade.draw("replay", home=home, **flags))

    # History grows while workers collect, and they must all collect the same tests.
    drawn = session.once(config, f"{name}-sample", draw)
    replays.append(_Replay(name, flags, msgspec.json.decode(drawn, type=regrade.Sample)))
    return replays[-1]


@pytest.fixture
def replay_row_pointwise(request: pytest.FixtureRequest) -> ReplayRow:
    """One submission of the `replay` marker's sample, marked again by the grader."""
    rows, reason = _rows(request)
    if not rows:
        pytest.skip(reason)
    return rows[0]


@pytest.fixture
def replay_rows_batch(request: pytest.FixtureRequest) -> list[ReplayRow]:
    """Every submission of the `replay` marker's sample that can be compared."""
    return _rows(request)[0]


def _rows(request: pytest.FixtureRequest) -> tuple[list[ReplayRow], str]:
    """The rows that were judged, and why any others were skipped."""
    wanted: _Wanted = session.parameter(request, "replay")
    config, replay = request.config, wanted.replay
    rows, reason = [], ""
    for each in wanted.ids:
        record = session.record_of(config, replay.name, lambda: _run(request.session, replay), each)
        session.require_answer(each, record)
        if record.status == "skipped":
            reason = record.reason
        else:
            rows.append(_row(record, session.result_of(config, replay.name)))
    result = session.result_of(config, replay.name)
    # pytest passes a session in which every test was skipped, though nothing was checked.
    if result.skipped == result.sampled:
        pytest.fail(f"Every submission was skipped: {reason}", pytrace=False)
    # A shift in noisy marks, or a slowdown, shows in no single row.
    if result.view and result.view.summary.veto:
        pytest.fail(result.view.summary.veto, pytrace=False)
    session.require_checked(config, replay.name)
    return rows, reason


def _row(record: "Record", result: "RunResult") -> ReplayRow:
    import json

    from regrade.suites.replay.suite import ReplaySuite

    assert result.view and isinstance(result.view.suite, ReplaySuite)
    return ReplayRow(
        submission_id=record.id,
        passed=record.status == "passed",
        message=" ".join(finding.message for finding in record.findings),
        input_data=json.loads(result.view.suite.wire.body(record.request)),
        recorded_grade=record.expected.grade,
        grade=record.reply.candidate.points,
        feedback=record.reply.candidate.feedback,
    )


def _run(tests: pytest.Session, replay: _Replay) -> "RunResult":
    import regrade

    chosen = {
        each
        for fixture in (POINTWISE, BATCH)
        for wanted in session.selected(tests, fixture)
        if wanted.replay is replay
        for each in wanted.ids
    }
    flags = {**replay.flags, "keep_passes": True, "home": session.options(tests.config).home}
    return regrade.run("replay", sample=replay.sample.only(chosen), **flags)
