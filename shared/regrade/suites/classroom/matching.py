"""Whether output is what a test expects."""

import msgspec

from regrade.suites.classroom.project import Options

NO_GO_TESTS = "warning: no tests to run"
EXCERPT_CHARS = 4000
CONTEXT_LINES = 3


class _GoEvent(msgspec.Struct):
    Action: str = ""
    Package: str = ""
    Test: str = ""
    Output: str = ""


def lines(text: str, case_sensitive: bool) -> list[str]:
    text = text.rstrip()
    return [line.strip() for line in (text if case_sensitive else text.lower()).split("\n")]


def actual_text(output: str, options: Options) -> str:
    if options.strip_output:
        output = output.replace(options.strip_output, "")
    return _go_verdict(output) if options.build == "go" else output


def excerpts(expected: list[str], actual: list[str]) -> tuple[str, str]:
    """Both texts; if long, the part of each around their first difference."""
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
    """`pass` if `go test -json` passed a test and nothing failed; otherwise what it printed."""
    events = [_event(line) for line in output.split("\n")]
    passed = {event.Package for event in events if event.Action == "pass" and event.Test}
    # Go also reports a pass for a test none of whose subtests matched the pattern.
    passed -= {event.Package for event in events if NO_GO_TESTS in event.Output}
    # A program that exits in mid-test fails only its package, and before Go 1.24 a package that
    # does not compile is reported in plain text.
    failed = any(event.Action == "fail" or event.Output.startswith("FAIL\t") for event in events)
    if passed and not failed:
        return "pass"
    return "".join(event.Output for event in events)


def _event(line: str) -> _GoEvent:
    try:
        return msgspec.json.decode(line, type=_GoEvent)
    except (msgspec.DecodeError, RecursionError):
        return _GoEvent(Output=line + "\n")
