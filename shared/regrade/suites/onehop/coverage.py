"""What a run left unchecked. No threshold excuses any of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from regrade.engine.model import Outcome
from regrade.reports.console import counted
from regrade.suites.onehop.model import (
    BIOLINK_NOT_CHECKED,
    SCHEMA_NOT_CHECKED,
    Check,
    KeptReply,
    Resource,
    SkipKind,
)
from regrade.suites.onehop.selection import Selection
from regrade.suites.onehop.settings import OneHopSettings


@dataclass
class Coverage:
    """How much of one resource was checked."""

    resource: Resource
    tests: int = 0
    skips: Counter[SkipKind | None] = field(default_factory=Counter)
    releases: set[str] = field(default_factory=set)
    """The Biolink releases that its replies were judged under."""
    without_schema: Counter[str] = field(default_factory=Counter)
    """Tests by the reason why their reply was not validated."""
    without_release: Counter[str] = field(default_factory=Counter)

    def add(self, outcome: Outcome[Check], reply: KeptReply | None) -> None:
        """Count one record."""
        if outcome.expected:
            self.tests += 1
            self.skips[outcome.expected.skip] += 1
        if reply and reply.biolink_version:
            self.releases.add(reply.biolink_version)
        for finding in outcome.findings:
            if finding.type == SCHEMA_NOT_CHECKED:
                self.without_schema[finding.message] += 1
            elif finding.type == BIOLINK_NOT_CHECKED:
                self.without_release[finding.message] += 1

    def doubts(self, settings: OneHopSettings) -> Iterator[str]:
        """Yield each reason why this resource's passes do not make a verdict."""
        yield from self.resource.doubts
        yield from self.without_release
        if settings.needs_schema:
            for why, count in self.without_schema.items():
                yield schema_line(count, why)
        planned = self.resource.planned_under
        if self.skips["breaks_biolink"] or self.skips["not_in_biolink"]:
            for release in sorted(self.releases - {planned}):
                yield (
                    f"It declares Biolink {release}, but tests were skipped under {planned};"
                    f" give --biolink_version {release}."
                )
        wanted = self.tests - self.skips["excluded"]
        resource = self.resource
        is_named = not resource.ara and Selection("kp_id", settings.kp_id).names(resource.kp)
        if is_named and self.tests and not wanted:
            yield "It was asked for by name, but its data excludes every test."
        excused = self.skips["breaks_biolink"] + self.skips["unusable"]
        if excused and excused / wanted > settings.max_excused:
            yield (
                f"{excused:,} of its {counted(wanted, 'test')} cannot be asked. Mend the test data,"
                " name its release with --biolink_version, or raise --max_excused."
            )


def schema_line(tests: int, why: str) -> str:
    """Say that replies were not validated."""
    return f"The TRAPI schema check did not run for {counted(tests, 'test')}. {why}"
