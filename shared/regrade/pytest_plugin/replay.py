"""Grader replay: a test for each sampled submission, or one test with all of them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pytest

from regrade.pytest_plugin import session

if TYPE_CHECKING:
    from regrade.engine.access import Access
    from regrade.engine.model import Job
    from regrade.engine.suite import Suite
    from regrade.suites.replay.settings import ReplaySettings

POINTWISE, BATCH = "replay_row_pointwise", "replay_rows_batch"
_REPLAYS = pytest.StashKey[list["_Replay"]]()
_ACCESS = ("endpoint", "headers", "baseline_endpoint", "baseline_headers")


@dataclass
class ReplayRow:
    submission_id: str
    passed: bool
    """As `regrade run` judges it, with accepted verdicts and the baseline."""
    message: str
    """What changed, if anything did."""
    input_data: Any
    """The request that was sent."""
    recorded_grade: float
    grade: float | None
    """None if the grader raised an exception, or its reply was malformed."""
    feedback: Any


@dataclass(repr=False)
class _Replay:
    name: str
    options: dict[str, Any]
    settings: "ReplaySettings"
    jobs: list["Job"] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)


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
    if not (mark := session.marker(metafunc, "replay", POINTWISE, BATCH)):
        return
    options = dict(zip(["eval_function_name"], mark.args, strict=False)) | dict(mark.kwargs)
    if options.get("from_file"):
        options["from_file"] = str(metafunc.definition.path.parent / options["from_file"])
    with session.explained():
        replay = _sampled(metafunc.config, options)
    name = replay.settings.eval_function_name
    ids = sorted(record.id for job in replay.jobs for record in job.records)
    if not ids:
        pytest.fail(f"regrade: nothing was sampled for {name}", pytrace=False)
    if POINTWISE in metafunc.fixturenames:
        each_row = [pytest.param(_Wanted(replay, [each]), id=f"{name}-{each}") for each in ids]
        metafunc.parametrize(POINTWISE, each_row, indirect=True)
    else:
        metafunc.parametrize(BATCH, [pytest.param(_Wanted(replay, ids), id=name)], indirect=True)


def _sampled(config: pytest.Config, options: dict[str, Any]) -> _Replay:
    import msgspec

    from regrade.engine.model import Job
    from regrade.engine.settings import validate
    from regrade.suites.replay.settings import ReplaySettings

    replays = config.stash.setdefault(_REPLAYS, [])
    for replay in replays:
        if replay.options == options:
            return replay
    # A fixed seed, so that a failing test can be run again by its id.
    values = {"seed": 0.0, "max_error_threshold": 1.0, **options, "keep_passes": True}
    settings = validate({k: v for k, v in values.items() if k not in _ACCESS}, ReplaySettings)
    name = f"replay-{len(replays)}"
    # History grows while workers collect, and they must all collect the same tests.
    drawn = session.once(config, f"{name}-sample", lambda: _draw(config, settings))
    jobs, notes, caveats = msgspec.json.decode(drawn, type=tuple[list[Job], Any, Any])
    replays.append(_Replay(name, options, settings, jobs, notes, caveats))
    return replays[-1]


def _draw(config: pytest.Config, settings: "ReplaySettings") -> bytes:
    import msgspec

    from regrade.engine.http import Http
    from regrade.engine.suite import Sampling
    from regrade.suites.replay.suite import ReplaySuite

    sampling = Sampling(session.runner(config).services.store, {}, lambda: Http(settings))
    jobs = list(ReplaySuite(settings).sample(sampling))
    return msgspec.json.encode((jobs, sampling.notes, sampling.caveats))


@pytest.fixture
def replay_row_pointwise(request: pytest.FixtureRequest) -> ReplayRow:
    """One submission of the `replay` marker's sample, marked again by the grader."""
    rows, reason = _rows(request)
    if rows:
        return rows[0]
    # pytest passes a session in which every test was skipped, though nothing was checked.
    if session.judged_any(request.config, request.param.replay.name):
        pytest.skip(reason)
    pytest.fail(f"Every submission was skipped: {reason}", pytrace=False)


@pytest.fixture
def replay_rows_batch(request: pytest.FixtureRequest) -> list[ReplayRow]:
    """Every submission of the `replay` marker's sample that can be compared."""
    rows, reason = _rows(request)
    return rows or pytest.fail(f"Every submission was skipped: {reason}", pytrace=False)


def _rows(request: pytest.FixtureRequest) -> tuple[list[ReplayRow], str]:
    """The rows that were judged, and why any others were skipped."""
    import json

    import msgspec

    from regrade.suites.replay.answers import Exchange
    from regrade.suites.replay.judge import Expected

    wanted: _Wanted = session.parameter(request, "replay")
    replay, rows, reason = wanted.replay, [], ""
    for each in wanted.ids:
        result, outcome = session.outcome_of(
            request.config, replay.name, lambda: _prepare(request.session, replay), each
        )
        session.require_answer(each, outcome)
        if outcome.status == "skipped":
            reason = outcome.reason
            continue
        answer = msgspec.convert(result.reply, Exchange).answer
        rows.append(
            ReplayRow(
                submission_id=each,
                passed=outcome.status == "passed",
                message=" ".join(finding.message for finding in outcome.findings),
                input_data=json.loads(result.request),
                recorded_grade=Expected(*outcome.expected).grade,
                grade=answer.points,
                feedback=answer.feedback,
            )
        )
    return rows, reason


def _prepare(tests: pytest.Session, replay: _Replay) -> tuple["Suite[Any]", "Access"]:
    from collections.abc import Iterator

    from msgspec.structs import replace

    from regrade.engine.suite import Sampling
    from regrade.suites.replay.suite import ReplaySuite

    chosen = {
        each
        for fixture in (POINTWISE, BATCH)
        for wanted in session.selected(tests, fixture)
        if wanted.replay is replay
        for each in wanted.ids
    }

    class Selected(ReplaySuite):
        def sample(self, sampling: Sampling) -> Iterator["Job"]:
            sampling.caveats += replay.caveats
            if len(chosen) < sum(len(job.records) for job in replay.jobs):
                sampling.caveats.append("Partial: only the tests selected in pytest were replayed.")
            else:
                sampling.notes.update(replay.notes)
            for job in replay.jobs:
                yield replace(job, records=[each for each in job.records if each.id in chosen])

    return Selected(replay.settings), _access(replay.options)


def _access(options: dict[str, Any]) -> "Access":
    from argparse import Namespace

    from regrade.cli.options import read_endpoints

    def lines(name: str) -> list[str]:
        return [f"{header}: {value}" for header, value in (options.get(name) or {}).items()]

    flags = Namespace(
        endpoint=options.get("endpoint"),
        header=lines("headers"),
        baseline_endpoint=options.get("baseline_endpoint"),
        baseline_header=lines("baseline_headers"),
    )
    return read_endpoints(flags)
