"""JUnit XML and Markdown, and what all reports share."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from regrade.engine.model import Finding, Outcome, Result
from regrade.engine.run import Stop
from regrade.engine.view import Summary
from regrade.reports import junit, markdown
from tests.analysis.replaying import says, submission
from tests.analysis.stored import finished_run, report_path
from tests.support.toy import ToySettings, ToySuite

TAGS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def toy_run(threshold=100, **counts):
    stopped = (
        {"not_run": counts.pop("not_run"), "stop": Stop("interrupted", "Ctrl-C.")}
        if ("not_run" in counts)
        else {}
    )
    wrong = (Finding("errors", "Wrong", "It is wrong."),)
    results = [
        Result([Outcome(status, wrong * (status in ("failed", "errored")), id=f"{status}{n}")])
        for status, count in counts.items()
        for n in range(count)
    ]
    return finished_run(ToySuite(ToySettings(pass_threshold=threshold)), results, **stopped)


def read_junit(path):
    """The suite, once its stated totals have been checked against its cases."""
    root = ElementTree.parse(path).getroot()
    [suite] = root
    assert int(suite.get("tests")) == int(root.get("tests")) == len(suite.findall("testcase"))
    for total, tag in TAGS.items():
        assert int(suite.get(total)) == len(suite.findall(f"testcase/{tag}"))
    return suite


@pytest.mark.parametrize(
    ("counts", "summary", "word"),
    [
        ({"passed": 3, "skipped": 1}, Summary(), "PASSED"),
        ({"passed": 3, "failed": 1}, Summary(), "FAILED"),
        ({"passed": 3, "not_run": 1}, Summary(), "NO VERDICT"),
        ({"skipped": 3}, Summary(), "NO VERDICT"),
        ({}, Summary(), "NO VERDICT"),
        ({"passed": 3}, Summary(veto="One model failed."), "FAILED"),
        ({"passed": 3}, Summary(unchecked="A test file is missing."), "NO VERDICT"),
    ],
)
def test_only_a_run_that_passed_looks_green(monkeypatch, counts, summary, word):
    monkeypatch.setattr(ToySuite, "summarise", lambda *_: summary)
    view, green = toy_run(**counts), word == "PASSED"
    suite = read_junit(report_path(view, "junit.xml"))
    assert (suite.get("failures") == suite.get("errors") == "0") == green
    text = report_path(view, "summary.md").read_text()
    assert word in text.splitlines()[0] and ("\u2705" in text) == green
    page = report_path(view, "report.html").read_text()
    assert f"<title>{word}:" in page and ('<body data-verdict="passed"' in page) == green


def test_junit_stands_one_case_for_the_records_past_its_limit(monkeypatch):
    monkeypatch.setattr(junit, "MAX_CASES", 3)
    view = toy_run(50, passed=9, failed=5, errored=1, skipped=2)
    cases = {case.get("name"): case for case in read_junit(report_path(view, "junit.xml"))}
    assert len(cases["gate"]) == 0
    assert cases["failed records not listed"][0].get("message") == "2 records failed."
    assert {"failed2", "errored0", "skipped1", "passed records not listed"} <= cases.keys()
    assert not {"failed3", "passed0"} & cases.keys()


def test_a_record_that_cannot_be_described_costs_no_report(monkeypatch):
    monkeypatch.setattr(ToySuite, "describe", lambda *_: 1 / 0)
    failed = Outcome("failed", (Finding("errors", "Wrong", "No."),), id="a")
    view = finished_run(ToySuite(ToySettings()), [Result([failed], request="x")])
    assert "ZeroDivisionError" in report_path(view, "report.html").read_text()


def test_students_text_stays_text_in_xml(replay):
    typed = '</failure>]]>&"\x01\ufffe'
    reports = replay([submission(typed, typed, 1, area=typed)], says()).report["reports"]
    [_, case] = read_junit(reports["junit.xml"]).findall("testcase")
    assert case.get("name") == '</failure>]]>&"\\x01\\ufffe'
    assert 'Response: </failure>]]>&"' in case[0].text
    assert "## \u274c FAILED: f\n\n**Do not ship yet" in Path(reports["summary.md"]).read_text()


@pytest.mark.parametrize(
    "typed",
    [
        "<img src=x> [a](b) ![a](b) **a** _a_ ~~a~~ &amp; \\* $x$",
        "a | b `c | d` \\| e",
        "``<b>`` ` <b>",
        "\\`<b>`",
        "# a\n\n## PASSED",
        "12. a",
        "- a",
        "    a",
    ],
)
def test_students_text_stays_text_in_markdown(typed):
    text = markdown.text(typed)
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(f"- {text}\n\n| {text} |\n|---|\n")
    )
    assert {t.tag for t in tokens} == {"ul", "li", "p", "", "table", "thead", "tr", "th"}
    assert [t.type for t in tokens].count("bullet_list_open") == 1
    inline = [t.children for t in tokens if t.type == "inline"]
    assert len(inline) == 2
    for children in inline:
        assert {child.type for child in children} <= {"text", "code_inline"}
        shown = "".join(child.content for child in children)
        assert shown.replace("`", "") == typed.replace("\n", "\\n").replace("`", "").strip()


def test_markdown_makes_no_mention_or_link():
    text = markdown.text("@octocat #12 www.example.com https://example.com :tada:")
    assert not any(live in text for live in ("@o", "#1", "www.", "://", ":tada"))
