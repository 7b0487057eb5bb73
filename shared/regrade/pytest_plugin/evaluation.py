"""Model evaluations: a test for each row and set of parameters, or for each set with all rows."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from regrade.pytest_plugin import session

if TYPE_CHECKING:
    from regrade.app.results import RunResult
    from regrade.suites.models.completions import Input, ParameterSet
    from regrade.suites.models.items import Response

POINTWISE, BATCH = "evaluation_row_pointwise", "evaluation_rows_batch"
_EVALUATIONS = pytest.StashKey[dict[tuple[int, Path], "_Evaluation"]]()
_RUN_OPTIONS = pytest.StashKey[list[dict[str, Any]]]()


@dataclass
class EvaluationRow:
    input_data: Any
    """The dataset's row, after `preprocess_fn`."""
    completion_params: dict[str, Any]
    completion_response: str
    response: "Response"
    """Every completion, with its finish reason, and the tokens used."""


class _Evaluation(NamedTuple):
    rows: list["Input"]
    sets: list["ParameterSet"]
    run: int
    """Evaluations with the same server and settings share a run."""


@dataclass(repr=False)
class _Wanted:
    run: int
    parameters: "ParameterSet"
    rows: list["Input"]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "evaluation(dataset, completion_params, preprocess_fn=None, **settings):"
        f" the rows and models behind the fixtures {POINTWISE} and {BATCH}",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if not (mark := session.marker(metafunc, "evaluation", POINTWISE, BATCH)):
        return
    known = metafunc.config.stash.setdefault(_EVALUATIONS, {})
    key = (id(mark), metafunc.definition.path.parent)
    if key not in known:
        with session.explained():
            known[key] = _evaluation(metafunc.config, key[1], mark)
    rows, sets, run = known[key]
    if POINTWISE in metafunc.fixturenames:
        each_row = [
            pytest.param(_Wanted(run, each, [row]), id=f"{each.name}-{row.name}")
            for each in sets
            for row in rows
        ]
        metafunc.parametrize(POINTWISE, each_row, indirect=True)
    else:
        each_set = [pytest.param(_Wanted(run, each, rows), id=each.name) for each in sets]
        metafunc.parametrize(BATCH, each_set, indirect=True)


def _evaluation(config: pytest.Config, folder: Path, mark: pytest.Mark) -> _Evaluation:
    from regrade.app.running import prepare
    from regrade.errors import UsageError
    from regrade.suites.models import completions

    positional = dict(zip(("dataset", "completion_params"), mark.args, strict=False))
    options = {**positional, **mark.kwargs}
    if len(mark.args) > 2 or not {"dataset", "completion_params"} <= options.keys():
        raise UsageError("the evaluation marker takes dataset=... and completion_params=...")
    dataset, preprocess = options.pop("dataset"), options.pop("preprocess_fn", None)
    rows = completions.inputs(dataset, folder, preprocess, options.pop("prompt_field", None))
    sets = completions.parameter_sets(options.pop("completion_params"))
    prepare("models", completions.flags(options, [sets[0].sut]), session.options(config))
    runs = config.stash.setdefault(_RUN_OPTIONS, [])
    if options not in runs:
        runs.append(options)
    return _Evaluation(rows, sets, runs.index(options))


@pytest.fixture
def evaluation_row_pointwise(request: pytest.FixtureRequest) -> EvaluationRow:
    """One row of the `evaluation` marker's dataset, completed with one set of parameters."""
    return next(_rows(request))


@pytest.fixture
def evaluation_rows_batch(request: pytest.FixtureRequest) -> list[EvaluationRow]:
    """Every row of the `evaluation` marker's dataset, completed with one set of parameters."""
    return list(_rows(request))


def _rows(request: pytest.FixtureRequest) -> Iterator[EvaluationRow]:
    wanted: _Wanted = session.parameter(request, "evaluation")
    for row in wanted.rows:
        record = session.record_of(
            request.config,
            f"evaluation-{wanted.run}",
            lambda: _run(request.session, wanted.run),
            wanted.parameters.ask(row).record_id,
        )
        session.require_answer(row.name, record)
        response = copy.deepcopy(record.reply.responses[0])
        params = {
            k: v if k == "sut" else copy.deepcopy(v) for k, v in wanted.parameters.given.items()
        }
        yield EvaluationRow(copy.deepcopy(row.data), params, response.completions[0].text, response)


def _run(tests: pytest.Session, run: int) -> "RunResult":
    from regrade.app import running
    from regrade.suites.models import completions
    from regrade.suites.models.suite import ModelSuite

    asks = {
        (ask := wanted.parameters.ask(row)).record_id: ask
        for fixture in (POINTWISE, BATCH)
        for wanted in session.selected(tests, fixture)
        if wanted.run == run
        for row in wanted.rows
    }
    suts = list(dict.fromkeys(ask.sut for ask in asks.values()))
    flags = completions.flags(tests.config.stash[_RUN_OPTIONS][run], suts)
    options = session.options(tests.config)
    suite = running.prepare("models", flags, options).suite
    assert isinstance(suite, ModelSuite)
    options.sample = completions.sampler(suite, asks.values())
    return running.start("models", flags, options)
