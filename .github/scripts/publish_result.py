"""Turn report_data.json into the job's outputs and its summary."""

import html
import json
import os
from pathlib import Path
from typing import Any

from regrade.engine.gate import percent
from regrade.reports.console import VERDICT_WORDS, printable
from regrade.reports.data import FILE_NAME, failure_data

COUNTS = ("passed", "failed", "errored", "skipped", "not_run")
OUTPUTS = ("verdict", "pass_rate", "run_id", "seed", *COUNTS, "firestore_link")
FULL_SUMMARY = Path("reports/summary.md")
MAX_SUMMARY_BYTES = 2**20  # GitHub drops a larger one.


def read_report() -> dict[str, Any]:
    if not Path(FILE_NAME).exists():
        return failure_data("regrade wrote no report; see the log of the Replay step.")
    report: dict[str, Any] = json.loads(Path(FILE_NAME).read_bytes())
    return report


def outputs(report: dict[str, Any]) -> str:
    known = [name for name in OUTPUTS if report.get(name) is not None]
    return "".join(f"{name}={printable(str(report[name]))}\n" for name in known)


def summary(report: dict[str, Any], *, with_failures: bool) -> str:
    if with_failures and FULL_SUMMARY.exists() and FULL_SUMMARY.stat().st_size < MAX_SUMMARY_BYTES:
        return FULL_SUMMARY.read_text(encoding="utf-8")
    heading = f"## regrade: {VERDICT_WORDS[report['verdict']]}\n\n"
    if "run_id" not in report:
        return heading + inert([report["error"]])
    rate = f"{percent(report['pass_rate'])} ({report['passed']:,} of {report['denominator']:,})"
    facts = {
        "function": report["subject"],
        "pass rate": rate,
        "threshold": f"{report['pass_threshold']}%",
        **{name.replace("_", " "): f"{report[name]:,}" for name in COUNTS},
        "seed": report["seed"],
        "run": report["run_id"],
    }
    lines = [f"{name:<10} {value}" for name, value in facts.items()]
    page = heading + inert([report["reason"], *report["caveats"], "", *lines])
    if link := report.get("firestore_link"):
        page += f'\n<a href="{html.escape(link)}">Open the run in Firestore</a>\n'
    if not with_failures:
        page += "\nThe repository may be public, so reports are withheld: see `publish_reports`.\n"
    return page


def inert(lines: list[str]) -> str:
    return "<pre>\n" + "\n".join(html.escape(printable(line)) for line in lines) + "\n</pre>\n"


def append(variable: str, content: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(content)


def main() -> None:
    report = read_report()
    append("GITHUB_OUTPUT", outputs(report))
    with_failures = os.environ["PUBLISH_REPORTS"] == "true"
    append("GITHUB_STEP_SUMMARY", summary(report, with_failures=with_failures))


if __name__ == "__main__":
    main()
