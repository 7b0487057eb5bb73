"""The lists that --kp_id and --ara_id take."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from regrade.errors import UsageError
from regrade.inputs.spelling import did_you_mean


class Selection:
    def __init__(self, flag: str, text: str) -> None:
        self.flag = flag
        words = [word.strip().lower().removeprefix("infores:") for word in text.split(",")]
        self.skipped = "skip" in words
        self.patterns = [word for word in words if word not in ("", "skip")]

    def __contains__(self, name: str) -> bool:
        return not self.patterns or any(_matches(name, pattern) for pattern in self.patterns)

    @property
    def only(self) -> str:
        """The one pattern, if there is just one."""
        return self.patterns[0] if len(self.patterns) == 1 else ""

    def names(self, name: str) -> bool:
        """Whether it was asked for by its exact name."""
        return name in self.patterns

    def check(self, known: Collection[str], where: str) -> None:
        """Refuse a pattern that matches nothing, which would leave a shorter run that passes."""
        for pattern in self.patterns:
            if not any(_matches(name, pattern) for name in known):
                hint = did_you_mean(pattern, list(known))
                raise UsageError(f"{self.flag}: nothing in {where} matches {pattern!r}{hint}")


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("*", "?*"))
