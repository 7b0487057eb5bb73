"""Finds tests that a whole class fails in one way, which points at the test or the machine."""

import re
from collections import Counter
from collections.abc import Mapping

from regrade.suites.classroom.marks import Check, Marks

# Times of day, durations, addresses, process ids and ports.
_VARYING = re.compile(r"\d+:\d\d(:\d\d)?|\b\d+(\.\d+)? ?m?s\b|0x[0-9a-fA-F]+|\d{4,}")


def warnings(graded: Mapping[str, Marks]) -> list[str]:
    """Name each test that nobody passes, and that most fail alike. Marks are by folder name.

    Most is enough: every class has a few whose projects fail before they reach the common fault.
    """
    if len(graded) > 1 and all(marks.absent for marks in graded.values()):
        return [f"No student has anything to test: {next(iter(graded.values())).absent}"]
    tested = {folder: marks.by_name() for folder, marks in graded.items() if marks.checks}
    found = []
    for name in next(iter(tested.values()), {}):
        checks = {folder: named[name] for folder, named in tested.items()}
        if any(check.passed or not check.rubric for check in checks.values()):
            continue
        symptoms = {folder: _symptom(check, folder) for folder, check in checks.items()}
        [(common, count)] = Counter(symptoms.values()).most_common(1)
        if count > 1 and 2 * count > len(checks):
            example = next(checks[folder] for folder in checks if symptoms[folder] == common)
            shown = " ".join((example.error or example.actual).split())[:120] or "no output"
            found.append(
                f"All {len(checks):,} students fail test {name}, {count:,} of them alike: {shown}"
            )
    return found


def _symptom(check: Check, folder: str) -> tuple[str, str]:
    output = re.sub(re.escape(folder), "", check.actual, flags=re.IGNORECASE)
    return check.error, _VARYING.sub("#", output)
