"""The one-hop tests, for a project to import. Its options exist only where it asks for them."""

import argparse
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from regrade.pytest_plugin import session

if TYPE_CHECKING:
    from regrade.engine.access import Access
    from regrade.suites.onehop.discovery import Found
    from regrade.suites.onehop.settings import OneHopSettings
    from regrade.suites.onehop.suite import OneHopSuite

_NAME = "onehop"
_KP, _ARA = "regrade_kp_record", "regrade_ara_record"
_PREFIX = "onehop_"
_PLAN = pytest.StashKey["_Plan"]()


class _Plan(NamedTuple):
    settings: "OneHopSettings"
    access: "Access"
    found: "Found"
    run_id: str | None


def add_options(parser: pytest.Parser) -> None:
    """The flags of `regrade onehop`. Import it into conftest.py as `pytest_addoption`."""
    from regrade.cli.onehop import add_test_flags

    group = parser.getgroup(_NAME, "one-hop tests")

    class Forwarder(argparse.ArgumentParser):
        def add_argument(self, *flags: str, **options: Any) -> Any:
            name = flags[0].removeprefix("--")
            # pytest-timeout has the plain name.
            flag = f"--{_PREFIX}{name}" if name == "timeout" else flags[0]
            spellings = dict.fromkeys([flag, flag.replace("_", "-")])
            group.addoption(*spellings, dest=_PREFIX + name, **options)

    add_test_flags(Forwarder(add_help=False))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for fixture in {_KP, _ARA}.intersection(metafunc.fixturenames):
        from regrade.suites.onehop.sample import cases

        plan = _plan(metafunc.config)
        resources = [each for each in plan.found.resources if bool(each.ara) == (fixture == _ARA)]
        params = []
        for case in cases(resources, plan.settings):
            name = "|".join(filter(None, (case.resource.ara, case.resource.kp)))
            test = f"#{case.check.index}-{case.check.test}" if case.check else ""
            params.append(pytest.param(case.id, id=name + test))
        metafunc.parametrize(fixture, params or [pytest.param(None, id="none")])


def test_trapi_kps(regrade_kp_record: str | None, request: pytest.FixtureRequest) -> None:
    _verify(regrade_kp_record, request)


def test_trapi_aras(regrade_ara_record: str | None, request: pytest.FixtureRequest) -> None:
    _verify(regrade_ara_record, request)


def _verify(record_id: str | None, request: pytest.FixtureRequest) -> None:
    config = request.config
    if record_id is None:
        if not any(_selected(request.session)):
            pytest.fail("No service was selected, so nothing was checked.", pytrace=False)
        pytest.skip("no such service is selected")
    plan = _plan(config)

    def prepare() -> tuple["OneHopSuite", "Access"]:
        from regrade.suites.onehop.suite import OneHopSuite

        only = set(filter(None, _selected(request.session)))
        return OneHopSuite(plan.settings, plan.found, only), plan.access

    _, outcome = session.outcome_of(config, _NAME, prepare, record_id, plan.run_id)
    if outcome.status == "skipped":
        if not session.judged_any(config, _NAME):
            pytest.fail(f"Every test was skipped. This one: {outcome.reason}", pytrace=False)
        pytest.skip(outcome.reason)
    if outcome.status != "passed":
        pytest.fail("\n".join(f"{f.type}: {f.message}" for f in outcome.findings), pytrace=False)


def _selected(tests: pytest.Session) -> list[str | None]:
    return [*session.selected(tests, _KP), *session.selected(tests, _ARA)]


def _plan(config: pytest.Config) -> _Plan:
    if _PLAN not in config.stash:
        if not hasattr(config.option, f"{_PREFIX}kp_id"):
            line = f"from {__name__} import add_options as pytest_addoption"
            pytest.fail(f"The one-hop tests need this line in conftest.py: {line}", pytrace=False)
        with session.explained():
            config.stash[_PLAN] = _make_plan(config)
    return config.stash[_PLAN]


def _make_plan(config: pytest.Config) -> _Plan:
    import asyncio

    import msgspec

    from regrade.cli import onehop
    from regrade.cli.options import load_env_file
    from regrade.engine.http import Http
    from regrade.suites.onehop.discovery import Found, discover

    load_env_file()
    given = {k: v for k, v in vars(config.option).items() if k.startswith(_PREFIX)}
    args = argparse.Namespace(**{k.removeprefix(_PREFIX): v for k, v in given.items()})
    settings = onehop.read_settings(args)
    access = onehop.read_access(args)

    async def find() -> bytes:
        async with Http(settings) as http:
            return msgspec.json.encode((await discover(settings, http), onehop.read_run_id(args)))

    # Every xdist worker must collect the same tests, whatever the services do meanwhile.
    shared = session.once(config, f"{_NAME}-services", lambda: asyncio.run(find()))
    found, run_id = msgspec.json.decode(shared, type=tuple[Found, str | None])
    return _Plan(settings, access, found, run_id)
