"""What every kind of evaluation in pytest shares: one run of the engine for the selected tests.

Under xdist every worker collects the same tests. The first to need a run makes it, and the others
wait and then read its outcomes from the store.

PYTEST_DONT_REWRITE: its siblings import it first, which pytest 8 would warn of.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from regrade.backends.embedded.runner import Runner
    from regrade.engine.access import Access
    from regrade.engine.model import Outcome, Result
    from regrade.engine.suite import Suite

Outcomes = dict[str, tuple["Result", "Outcome"]]
"""By record id."""

_FOLDER = pytest.StashKey[Path]()
_RUNS = pytest.StashKey[dict[str, tuple[Outcomes, str]]]()
_LINES = pytest.StashKey[list[str]]()
_ENV_LOADED = pytest.StashKey[bool]()
_DONE, _FAILED = b"+", b"-"


def marker(metafunc: pytest.Metafunc, name: str, pointwise: str, batch: str) -> pytest.Mark | None:
    """The marker that configures a test, if the test uses one of its two fixtures."""
    used = [fixture for fixture in (pointwise, batch) if fixture in metafunc.fixturenames]
    mark = metafunc.definition.get_closest_marker(name) if used else None
    if mark and len(used) > 1:
        pytest.fail(f"A test takes {pointwise} or {batch}, not both.", pytrace=False)
    if mark and _ENV_LOADED not in metafunc.config.stash:
        from regrade.cli.options import load_env_file

        with explained():
            load_env_file()
        metafunc.config.stash[_ENV_LOADED] = True
    return mark


def parameter(request: pytest.FixtureRequest, marker_name: str) -> Any:
    if not hasattr(request, "param"):
        needed = f"the test to name it as an argument, under @pytest.mark.{marker_name}(...)"
        pytest.fail(f"{request.fixturename} needs {needed}.", pytrace=False)
    return request.param


def require_answer(name: str, outcome: "Outcome") -> None:
    """A record with no answer is an error in its tests, so that no rate can leave it out."""
    if outcome.status == "errored":
        finding = outcome.findings[0]
        words = (f"{name}: {finding.type}:", finding.message, finding.details.get("response_text"))
        pytest.fail(" ".join(filter(None, words)), pytrace=False)


def selected(session: pytest.Session, fixture: str) -> Iterator[Any]:
    """The fixture's parameter in each test that is going to run."""
    for item in session.items:
        params = getattr(getattr(item, "callspec", None), "params", {})
        if fixture in params and not _skipped(item):
            yield params[fixture]


def _skipped(item: pytest.Item) -> bool:
    conditions = (each for mark in item.iter_markers("skipif") for each in mark.args)
    return item.get_closest_marker("skip") is not None or any(each is True for each in conditions)


def home(config: pytest.Config) -> Path:
    from regrade import wiring

    # Tests change directory, and the store must not move with them.
    return config.invocation_params.dir / wiring.home()


def runner(config: pytest.Config) -> "Runner":
    from regrade import wiring

    return wiring.local(home(config))


def outcome_of(
    config: pytest.Config,
    name: str,
    prepare: Callable[[], tuple["Suite[Any]", "Access"]],
    record_id: str,
    run_id: str | None = None,
) -> tuple["Result", "Outcome"]:
    """A record of the session's run called `name`. If it has no outcome, the test fails."""
    runs = config.stash.setdefault(_RUNS, {})
    if name not in runs:
        made = once(config, name, lambda: _run(config, *prepare(), run_id).encode())
        runs[name] = _read(config, made.decode())
    outcomes, reason = runs[name]
    if record_id not in outcomes:
        pytest.fail(f"Not run: {reason}", pytrace=False)
    return outcomes[record_id]


def judged_any(config: pytest.Config, name: str) -> bool:
    """Whether the run that `outcome_of` made has any outcome that was not skipped."""
    return any(outcome.status != "skipped" for _, outcome in config.stash[_RUNS][name][0].values())


def _run(config: pytest.Config, suite: "Suite[Any]", access: "Access", run_id: str | None) -> str:
    run = runner(config).run(suite, suite.access(access), run_id=run_id).run
    if run.stop and run.stop.kind == "interrupted":
        raise KeyboardInterrupt
    config.stash.setdefault(_LINES, []).append(f"regrade: run {run.id} ({run.subject})")
    return run.id


def _read(config: pytest.Config, run_id: str) -> tuple[Outcomes, str]:
    from regrade.engine.aggregate import open_view
    from regrade.engine.start import get_run

    services = runner(config).services
    view = open_view(services, get_run(services, run_id))
    outcomes = {outcome.id: (result, outcome) for result, outcome in view.outcomes()}
    return outcomes, view.closing.reason


def once(config: pytest.Config, name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave, in whichever worker came first. If it failed, it is not tried again."""
    from filelock import FileLock

    path = _folder(config) / name
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            # Stands if this worker dies or times out, so that no call is paid for twice.
            path.write_bytes(_FAILED + b"The evaluation broke off in an earlier test.")
            try:
                with explained():
                    path.write_bytes(_DONE + make())
            except pytest.fail.Exception as failure:
                path.write_bytes(_FAILED + str(failure).encode())
        content = path.read_bytes()
    if content.startswith(_FAILED):
        pytest.fail(content[1:].decode(), pytrace=False)
    return content[1:]


@contextmanager
def explained() -> Iterator[None]:
    """Our own errors need no traceback, whose arguments could show a secret."""
    from regrade.errors import RegradeError

    try:
        yield
    except RegradeError as error:
        raise pytest.fail.Exception(f"regrade: {error}", pytrace=False) from None


def _folder(config: pytest.Config) -> Path:
    """Private to one pytest run and its workers. It exists only once something is put in it."""
    if given := getattr(config, "workerinput", {}).get("regrade_folder"):
        return Path(given)
    if _FOLDER not in config.stash:
        folder = Path(tempfile.gettempdir(), f"regrade-{os.urandom(12).hex()}")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        config.stash[_FOLDER] = folder
    return config.stash[_FOLDER]


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["regrade_folder"] = str(_folder(node.config))


def pytest_sessionfinish(session: pytest.Session) -> None:
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["regrade_lines"] = session.config.stash.get(_LINES, [])


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    lines = getattr(node, "workeroutput", {}).get("regrade_lines", [])
    node.config.stash.setdefault(_LINES, []).extend(lines)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    for line in config.stash.get(_LINES, []):
        terminalreporter.write_line(line)
