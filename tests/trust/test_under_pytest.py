"""What fails a whole run fails its tests too, though no single row shows it."""

import pytest

from tests.plugin.conftest import run as session
from tests.replay.conftest import submission, write_history
from tests.trust.conftest import saying

__all__ = ["session"]

TESTS = """
import pytest

@pytest.mark.replay("f", from_file="history.jsonl", sql_limit="all", **{flags!r})
def test_each(replay_row_pointwise):
    assert replay_row_pointwise.passed
"""


@pytest.fixture
def project(pytester, grader, serve):
    def write(**flags):
        urls = {"endpoint": grader.url, "baseline_endpoint": serve(saying(lambda _: False)).url}
        pytester.makepyfile(test_grader=TESTS.format(flags=urls | flags))
        write_history(submission(n, f"y{n}", grade=0) for n in range(12))

    return write


def test_a_noisy_grader_that_has_shifted(project, session, grader):
    project(noisy=True)
    grader.answer = saying(lambda _: True)
    result = session("-x", "--tb=line")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*The candidate is kinder than the baseline*"])


def test_one_submission_is_judged_alone_though_its_sample_had_probes(project, session, grader):
    project(probes=5)
    grader.answer = saying(lambda _: False)
    session("-k", "s11").assert_outcomes(passed=1, deselected=16)
