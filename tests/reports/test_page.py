import json
import os
import subprocess

import pytest

from regrade.engine.model import Finding, Outcome, Result
from regrade.engine.view import Bars, Cell, Detail, Summary, Table
from regrade.reports import csvtext, page_rows
from tests.analysis.replaying import FUNCTION, says, submission
from tests.analysis.stored import finished_run, report_path
from tests.reports.browsing import download, opened
from tests.support.graders import following
from tests.support.toy import ToySettings, ToySuite

HOSTILE = "</script><img src=x onerror=alert(1)><!-- '$(touch ran)' \u2028"


def rows_in(path):
    text = path.read_text().partition('type="application/x-ndjson">')[2].partition("</script>")[0]
    return [page_rows.Row(*json.loads(line)) for line in text.strip().split("\n") if line]


def test_a_replay_is_searched_filtered_opened_and_ticked(replay, cli):
    rows = [submission(f"n{n}", f"wrong {n}", 1, area="many") for n in range(60)]
    rows += [submission(f"=t{n}", "-1;=A1", 1, area="twins") for n in range(2)]
    rows += [submission("x", HOSTILE, 1, HOSTILE, area=HOSTILE, grade_params={HOSTILE: 1})]
    rows += [submission("w", "warned", 0, area="twins", feedback="Check the sign here.")]
    replay(rows[:1], says("wrong 0"))
    red = replay(rows, lambda *_: (False, "Check the units here.")).report
    with opened(red["reports"]["report.html"]) as page:
        assert page.inner_text("#verdict") == "FAILED"
        assert page.inner_text("#rate") == "1.56% 1 of 64 passed"
        assert "60 of 60" in page.inner_text("#rates")
        assert "p95" in page.inner_text("#latency")
        trend = page.locator("#trend i").evaluate_all("bars => bars.map(b => b.dataset.verdict)")
        assert trend == ["passed", "failed"]
        assert page.inner_text("#count") == "Rows 1 to 50 of 63 (64 records)"
        page.click("#next")
        assert page.locator(".row").count() == 13

        page.fill("#search", "ONERROR")
        page.click(".row")
        assert page.locator(".opened pre").first.text_content() == HOSTILE
        assert page.locator("img").count() == 0

        page.click("#causes button")
        assert f"--group {red['causes'][0]['id']}" in page.inner_text("#settle")
        page.click("#rates button:text('twins')")
        assert page.inner_text("#count") == "Rows 1 to 2 of 2 (3 records)"
        page.locator(".row", has_text="warned").press("Enter")
        assert (page.inner_text("del"), page.inner_text("ins")) == ("sign", "units")
        page.locator(".row", has_text="failed").locator("input").check()
        ticked = download(page)
    assert [row["submission_id"] for row in ticked] == ["'=t0", "'=t1"]
    assert ticked[0]["Response"] == csvtext.inert("-1;=A1") == "'-1;'=A1"
    assert cli("accept", *FUNCTION, "--from_csv", "ticked.csv", "--json").json["submissions"] == 2
    assert "Added 2 ids" in cli("exclusions", *FUNCTION, "add", "--from_csv", "ticked.csv").out


def test_any_suite_gets_its_panels_and_details_and_no_green_without_a_verdict(monkeypatch):
    summary = Summary(
        [HOSTILE],
        [
            Table(HOSTILE, ["Service", HOSTILE], [[HOSTILE, Cell("yes", "passed")]]),
            Bars("Scores", [(HOSTILE, 12.5), ("none", 0)], "%"),
            Bars("Empty", []),
        ],
        unchecked="A test file is missing.",
    )
    monkeypatch.setattr(ToySuite, "summarise", lambda *_: summary)
    detail = Detail({"Prompt": "Say hello"}, ("a\nb\n", "a\nb"))
    monkeypatch.setattr(ToySuite, "describe", lambda *_: detail)
    kept = Outcome("passed", measurements={"score": 0.5}, id="item-1", source="model")
    view = finished_run(ToySuite(ToySettings()), [Result([kept], request="p", reply="r")])
    with opened(report_path(view, "report.html"), viewport={"width": 390, "height": 800}) as page:
        assert page.inner_text("#verdict") == "NO VERDICT"
        assert page.locator(".panel td").all_text_contents() == [HOSTILE, "yes"]
        assert "12.5%" in page.locator(".panel").nth(1).inner_text()
        page.click(".row")
        assert page.inner_text(".row").split() == [
            *("passed", "item-1", "Say", "hello", "model", "score", "0.5")
        ]
        assert page.text_content("del") == "\u21b5\n"
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        painted = page.locator("body *").evaluate_all(
            "all => all.map(each => getComputedStyle(each).backgroundColor)"
        )
        assert "rgb(23, 120, 74)" not in painted


@pytest.mark.parametrize(
    ("mode", "path", "called"),
    [
        ("legacy", "/", "/"),
        ("mued", "/evaluate/", "/evaluate"),
        ("mued", "/f/?k=a/b", "/f/evaluate?k=a/b"),
    ],
)
def test_the_curl_command_repeats_the_request_and_holds_no_endpoint(
    replay, serve, tmp_path, mode, path, called
):
    first, again = serve(following(says())), serve(following(says()))
    secret = f"{first.url.rstrip('/')}/a-very-secret-path"
    done = replay([submission("x", HOSTILE, 1)], says(), "--api_mode", mode, "--endpoint", secret)
    for name in done.report["reports"].values():
        assert "a-very-secret-path" not in (tmp_path / name).read_text()
    [row] = rows_in(tmp_path / done.report["reports"]["report.html"])
    origin = "/".join(again.url.split("/")[:3])
    environment = {"PATH": os.environ["PATH"], "ENDPOINT": origin + path}
    subprocess.run(["sh", "-c", row.command], env=environment, check=True, capture_output=True)
    assert again.bodies == first.bodies[:1]
    assert again.requests[0].raw_path == called
    assert not (tmp_path / "ran").exists()


def test_a_full_page_says_what_it_left_out_and_still_shows_every_cause(
    replay, monkeypatch, tmp_path
):
    monkeypatch.setattr(page_rows, "TROUBLE_ROOM", (20, 10**6))
    rows = [submission(str(n), f"r{n}", 1) for n in range(200)] + [submission("rare", "!", 1)]
    path = tmp_path / replay(rows, says(), "--seed", "0").report["reports"]["report.html"]
    shown = rows_in(path)
    assert len(shown) == 21 and ["rare"] in [row.ids for row in shown]
    assert "180 more failed or errored records are counted above" in path.read_text()


def test_long_text_is_cut_and_says_so():
    failed = Outcome("failed", (Finding("errors", "Wrong", "No."),), id="a", source="s")
    view = finished_run(ToySuite(ToySettings()), [Result([failed], request="x" * 1_000_000)])
    path = report_path(view, "report.html")
    assert rows_in(path)[0].fields["Request"].endswith("x... [980,000 more characters]")
    assert "By source" in path.read_text()
