"""From the red run of a real upgrade to its bug, and on to a green run."""

import json
from pathlib import Path

from tests.analysis.replaying import FUNCTION
from tests.reports.browsing import download, opened
from tests.support.corpus import area_id


def test_the_report_leads_to_area_68_and_accepting_keeps_all_records_tested(replay, cli, corpus):
    rows, new = list(corpus.rows()), corpus.answers("new")
    red = replay(rows, answer=new)
    red_id = red.report["run_id"]
    assert (red.code, red.report["failed"]) == (1, 105)
    assert "a*t` for `v0+a*t` is now correct, but at a=2, t=3," in red.out
    assert [doubt["source"] for doubt in red.report["doubts"]] == [area_id(68)]

    with opened(red.report["reports"]["report.html"]) as page:
        page.click("#doubts button")
        doubted = page.locator(".row", has_text="check first").locator(".value >> nth=0")
        assert doubted.inner_text() in ("a*t", "0*v+a*t")
        assert page.locator(".row", has_text="failed").count() == 4
        page.click("#clear")
        page.select_option("#status", "failed")
        page.check("#table thead input")
        assert len(download(page)) == 105

    accepted = cli("accept", *FUNCTION, "--from_csv", "ticked.csv")
    assert accepted.code == 1 and "Accepted 103 requests" in accepted.out
    bugs = accepted.out.partition("name it with --ids.")[2].split()[:2]
    assert cli("accept", *FUNCTION, "--ids", *bugs).code == 0
    green = replay(rows, None, "--api_mode", "mued", answer=new)
    assert (green.code, green.report["passed"], green.report["sampled"]) == (0, 1198, 1198)
    assert green.report["counts"]["accepted"] == 105

    counts = cli("compare", red_id, green.report["run_id"], "--json").json["counts"]
    assert (counts["excused"], counts["fixed"]) == (105, 0)
    cli("analyze", "--run_id", red_id, "--output", "a.json")
    mismatch = json.loads(Path("a.json").read_text())["errors_analysis"]["grade_mismatch"]
    assert mismatch["by_direction"] == {"false_became_true": 92, "true_became_false": 11}
