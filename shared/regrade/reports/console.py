"""Text for terminals. Students' text must not act as escape codes or CI commands."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from regrade.engine.gate import percent

VERDICT_WORDS = {
    "passed": "PASSED",
    "failed": "FAILED",
    "no_verdict": "NO VERDICT",
    "completed": "COMPLETED",
}
OUTCOMES = ("passed", "failed", "errored", "skipped", "not_run")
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


def rate(data: Mapping[str, Any]) -> str:
    """The pass rate; or, of a run that stopped, how much was checked and how much of it failed."""
    if data["not_run"]:
        checked = data["sampled"] - data["not_run"]
        return f"checked {checked:,} of {data['sampled']:,}; {data['failed']:,} of those failed"
    return f"{percent(data['pass_rate'])} ({data['passed']:,} of {data['denominator']:,})"


def amount(value: float, unit: str = "") -> str:
    number = f"{value:,.2f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.3g}"
    return f"{number}{unit}" if unit in ("", "%") else f"{number} {unit.strip()}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def doubt_line(doubt: Mapping[str, Any]) -> str:
    return str(doubt["text"])


def headline(data: Mapping[str, Any]) -> str:
    return f"{VERDICT_WORDS[data['verdict']]}  {data['subject']}  {rate(data)}"


def show(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)))


def summary(data: Mapping[str, Any]) -> str:
    """The closing words of a run, from its report_data.json."""
    where = {
        **{role.capitalize(): name for role, name in data["endpoints"].items()},
        "Run": data["run_id"],
        "Report": data.get("reports", {}).get("report.html"),
        "Console": data.get("firestore_link"),
        "Next": data["next_command"],
    }
    return "\n".join(map(printable, (*findings(data), *places(where))))


def places(where: Mapping[str, str | None]) -> Iterable[str]:
    yield ""
    yield from (f"{name + ':':<8} {place}" for name, place in where.items() if place)


def findings(data: Mapping[str, Any], top: int | None = 3) -> Iterable[str]:
    yield headline(data)
    yield f"  {data['reason']}"
    counts = [f"{data[name]:,} {name.replace('_', ' ')}" for name in OUTCOMES if data[name]]
    if counts:
        yield f"  {data['sampled']:,} sampled: {', '.join(counts)}."
    yield from (f"  {line}" for line in (*data["caveats"], *data["summary"]))
    for rows in data["tables"]:
        yield ""
        yield from (f"  {line}" for line in table(rows).split("\n"))
    yield from _cause_lines(data, top)


def _cause_lines(data: Mapping[str, Any], top: int | None) -> Iterable[str]:
    if data["doubts"]:
        yield from ("", "The referee calls these wrong:")
        yield from (f"  {doubt_line(doubt)}" for doubt in data["doubts"][:top])
    causes, total = data["causes"][:top], data["cause_count"]
    if causes:
        yield from (
            "",
            "Causes:" if total == len(causes) else f"{len(causes)} of {total:,} causes:",
        )
        yield from _groups(causes)
    # A deployment of an earlier release reports none.
    others, total = data.get("other_changes", []), data.get("other_change_count", 0)
    kinds = dict.fromkeys(each["kind"] for each in others)
    shown = [each for kind in kinds for each in [c for c in others if c["kind"] == kind][:top]]
    if shown:
        some = "" if total == len(shown) else f" ({len(shown)} of {total:,} groups)"
        yield from ("", f"Beyond the mark{some}:")
        yield from _groups(shown)


def _groups(causes: Sequence[Mapping[str, Any]]) -> Iterable[str]:
    width = max(len(f"{cause['records']:,}") for cause in causes)
    for cause in causes:
        title = ": ".join(filter(None, (cause["what"], cause["where"])))
        yield f"  {cause['records']:>{width},}  {title}  [group {cause['id']}]"
        if cause["example"]:
            yield f"  {'':{width}}  such as {cause['example']}{referee_note(cause)}"


def referee_note(cause: Mapping[str, Any]) -> str:
    """What the referee makes of a group, to follow its example."""
    confirmed = cause.get("confirmed", 0)
    if cause["doubted"]:
        return "; the referee calls it wrong"
    if confirmed == cause["records"]:
        return "; the referee calls it right"
    return f"; the referee calls {confirmed:,} right" if confirmed else ""
