"""What the doctor found."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from regrade.reports.console import printable


class Check(Struct):
    name: str
    status: Literal["passed", "warning", "failed", "skipped"]
    found: str
    remedy: str = ""

    @classmethod
    def passed(cls, name: str, found: str) -> "Check":
        return cls(name, "passed", found)

    @classmethod
    def warning(cls, name: str, found: str, remedy: str) -> "Check":
        return cls(name, "warning", found, remedy)

    @classmethod
    def failed(cls, name: str, found: object, remedy: str) -> "Check":
        return cls(name, "failed", str(found), remedy)

    @classmethod
    def skipped(cls, name: str, why: str) -> "Check":
        return cls(name, "skipped", why)


class Checkup(Struct):
    """Every check, in the order that a run would meet them. True only if none failed."""

    checks: list[Check]

    @property
    def failed(self) -> list[str]:
        """The names of the checks that failed."""
        return [check.name for check in self.checks if check.status == "failed"]

    @property
    def exit_code(self) -> int:
        return 1 if self.failed else 0

    def __bool__(self) -> bool:
        return not self.failed

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        width = max(len(check.name) for check in self.checks)
        for check in self.checks:
            status = check.status.upper() if check.status == "failed" else check.status
            yield f"{status:<8} {check.name:<{width}}  {' '.join(check.found.split())}"
            if check.remedy:
                yield f"{'':<8} {'':<{width}}  Remedy: {check.remedy}"
        yield ""
        yield f"Failed: {', '.join(self.failed)}." if self.failed else "No check failed."
