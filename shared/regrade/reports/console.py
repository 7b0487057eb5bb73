"""Text for terminals. Students' text must not act as escape codes or CI commands."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from regrade.engine.gate import percent

VERDICT_WORDS = {"passed": "PASSED", "failed": "FAILED", "no_verdict": "NO VERDICT"}
_OUTCOMES = ("passed", "failed", "errored", "skipped", "not_run")
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]|##(?=\[)|^\s*::")


def printable(text: str, width: int | None = None) -> str:
    """One inert line, cut to `width`."""
    if width and len(text) > width:
        text = text[: width - 3] + "..."
    return _UNSAFE.sub(lambda match: _escaped(match[0]), text)


def _escaped(text: str) -> str:
    return text[:-1] + "\\" + text[-1] if len(text) > 1 else text.encode("unicode_escape").decode()


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def summary(data: Mapping[str, Any]) -> str:
    """The closing words of a run, from its report_data.json."""
    return "\n".join(printable(line) for line in _summary_lines(data))


def _summary_lines(data: Mapping[str, Any]) -> Iterable[str]:
    rate = f"{percent(data['pass_rate'])} ({data['passed']:,} of {data['denominator']:,})"
    yield f"{VERDICT_WORDS[data['verdict']]}  {data['subject']}  {rate}"
    yield f"  {data['reason']}"
    counts = [f"{data[name]:,} {name.replace('_', ' ')}" for name in _OUTCOMES if data[name]]
    if counts:
        yield f"  {data['sampled']:,} sampled: {', '.join(counts)}."
    yield from (f"  {line}" for line in (*data["caveats"], *data["summary"]))
    yield ""
    yield f"Run:     {data['run_id']}"
    if page := data.get("reports", {}).get("report.html"):
        yield f"Report:  {page}"
    if data.get("firestore_link"):
        yield f"Console: {data['firestore_link']}"
    if data["next_command"]:
        yield f"Next:    {data['next_command']}"
