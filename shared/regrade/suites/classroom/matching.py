"""Whether output is what a test expects."""

import re
from collections import defaultdict

import msgspec

from regrade.suites.classroom.project import Options

NO_GO_TESTS = "warning: no tests to run"
EXCERPT_CHARS = 4000
CONTEXT_LINES = 3

_GO_PASS = re.compile(r"--- PASS: \S{1,1000} \([\d.]+s\)\n")


class _GoEvent(msgspec.Struct):
    Action: str = ""
    Package: str = ""
    Test: str = ""
    Output: str = ""


def lines(text: str, case_sensitive: bool) -> list[str]:
    """Split text into the lines that are compared."""
    if not case_sensitive:
        text = text.lower()
    return [line.strip() for line in text.rstrip().split("\n")]


def actual_text(output: str, options: Options) -> str:
    """Turn a command's output into the text that is compared."""
    if options.strip_output:
        output = output.replace(options.strip_output, "")
    return _go_verdict(output) if options.build == "go" else output


def excerpts(expected: list[str], actual: list[str]) -> tuple[str, str]:
    """Give both texts; if they are long, the part of each around their first difference."""
    left, right = "\n".join(expected), "\n".join(actual)
    if max(len(left), len(right)) <= EXCERPT_CHARS:
        return left, right
    pairs = enumerate(zip(left, right, strict=False))
    differs = next((at for at, (a, b) in pairs if a != b), min(len(left), len(right)))
    context = "\n".join(left[:differs].rsplit("\n", CONTEXT_LINES + 1)[-CONTEXT_LINES - 1 :])
    start = differs - min(len(context), EXCERPT_CHARS // 2)
    return _excerpt(left, start), _excerpt(right, start)


def _excerpt(text: str, start: int) -> str:
    line = text.count("\n", 0, start) + 1
    before = f"[from line {line:,}]\n" if start else ""
    after = "\n[cut here]" if len(text) > start + EXCERPT_CHARS else ""
    return before + text[start : start + EXCERPT_CHARS] + after


def _go_verdict(output: str) -> str:
    """Give `pass` if `go test -json` passed a test and nothing failed; else what it printed."""
    events = [_event(line) for line in output.split("\n")]
    printed: defaultdict[str, list[str]] = defaultdict(list)
    for event in events:
        printed[event.Package].append(event.Output)
    passed = {event.Package for event in events if event.Action == "pass" and event.Test}
    finished = {event.Package for event in events if event.Action == "pass"}
    for package, pieces in printed.items():
        text = "".join(pieces)
        # Before Go 1.20, a test whose last print has no newline gets no event of its own.
        if package in finished and _GO_PASS.search(text):
            passed.add(package)
        # Go also reports a pass for a test none of whose subtests matched the pattern.
        if NO_GO_TESTS in text:
            passed.discard(package)
    if passed and not any(map(_is_go_failure, events)):
        return "pass"
    return "".join(event.Output for event in events)


def _is_go_failure(event: _GoEvent) -> bool:
    # A program that exits in mid-test fails only its package, and before Go 1.24 a package that
    # does not compile is reported in plain text.
    return event.Action == "fail" or (not event.Test and event.Output.startswith("FAIL\t"))


def _event(line: str) -> _GoEvent:
    try:
        return msgspec.json.decode(line, type=_GoEvent)
    except (msgspec.DecodeError, RecursionError):
        return _GoEvent(Output=line + "\n")
