"""The same tests, with the same options, under pytest."""

import json

import pytest
import yaml  # noqa: F401  (pytester unloads what a run imports, which its C loader cannot survive)

from tests.onehop.world import EDGE, holding


@pytest.fixture
def run(pytester, world):
    world.kp("kp1", exclude_tests=["RSE"])
    world.kp("kp2")
    world.ara("ara1", ["kp1"])
    pytester.makeconftest(
        "from regrade.pytest_plugin.onehop import add_options as pytest_addoption"
    )
    pytester.makepyfile(
        test_onehops="from regrade.pytest_plugin.onehop import test_trapi_aras, test_trapi_kps"
    )
    flags = [*world.lookups, "--registry-url", f"{world.url}/registry"]

    def run(*more, tests="", how=pytester.runpytest):
        return how(f"test_onehops.py{tests}", *flags, *more)

    return run


def test_each_test_of_each_edge_is_a_pytest_test(run, world, pytester):
    world.service("kp2", holding([{**EDGE, "object_id": "MONDO:1"}]))
    result = run("-v", "--test_run_id=mine", "--onehop_timeout=5")
    result.assert_outcomes(passed=12, failed=7, skipped=2)
    result.stdout.fnmatch_lines(["*ara1|kp1#0-by_subject* PASSED*", "*missing_expected_edge*"])
    summary = json.loads((pytester.path / "test_results/mine/test_run_summary.json").read_text())
    assert list(summary["KP"]) == ["kp1", "kp2"]


def test_only_selected_tests_are_sent(run, world):
    result = run("--kp_id=kp1", "--one", "-k", "by_object", tests="::test_trapi_kps")
    result.assert_outcomes(passed=1, deselected=6)
    assert [path for path in world.asked if path.endswith("query")] == ["/kp1/query"]


def test_workers_share_one_run(run, world, pytester):
    result = run("-n2", "--kp_id=kp2", how=pytester.runpytest_subprocess)
    result.assert_outcomes(passed=7, skipped=1)
    assert (len(world.asked["/registry"]), len(world.asked["/kp2/query"])) == (1, 7)


def test_checking_nothing_is_not_green(run, world):
    for result, why in (
        (run("--kp_id=kp1", "--teststyle=RSE"), "Every test was skipped"),
        (run("--ara_id=SKIP", tests="::test_trapi_aras"), "No service was selected"),
        (run("--kp_id=nobody"), "nothing in the registry matches"),
    ):
        assert result.ret and why in result.stdout.str()
    world.routes["/kp2.json"] = 404
    run("--teststyle=BS").assert_outcomes(passed=2, failed=1)


def test_what_could_not_be_validated_fails_its_tests(run, world):
    world.declare("kp2", "3.0.3")
    result = run("--teststyle=BS")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["No verdict: It declares Biolink 3.0.3*--biolink_model FILE*"])
    result = run("--teststyle=BS", "--kp_id=kp1", f"--trapi_schema_url={world.url}/absent")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["No verdict: The TRAPI schema check did not run*"])


def test_other_projects_keep_their_own_options(pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--kp_id')")
    pytester.makepyfile("def test_own(request): assert request.config.option.kp_id == 'mine'")
    pytester.runpytest("--kp_id=mine").assert_outcomes(passed=1)
