"""Chooses the checks that a set-up needs, and makes them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from regrade import wiring
from regrade.app import orders
from regrade.app.doctor import graders, history, machine
from regrade.app.doctor.checks import MAX_FOUND_CHARS, Check, Checkup
from regrade.app.environment import load_env_file
from regrade.app.loops import blocking
from regrade.app.options import Options
from regrade.app.running import Prepared, prepare
from regrade.engine.access import Access
from regrade.engine.scrubbing import Scrubber
from regrade.errors import RegradeError
from regrade.inputs.paths import absolute

SUITE = "replay"


@blocking
def doctor(**flags: Any) -> Checkup:
    """Check the set-up that `run("replay", ...)` would use, given the same keywords."""
    options = Options.take_from(flags)
    if not options.stay_local:
        load_env_file()
    with TemporaryDirectory(prefix="regrade-doctor-") as scratch:
        if not (absolute(options.home) if options.home else wiring.home()).exists():
            options = replace(options, home=Path(scratch))
        return Checkup(_checks(flags, options))


def _checks(flags: dict[str, Any], options: Options) -> list[Check]:
    try:
        orders.refuse_empty("cloud", options.cloud)
        options.complete_from(options.project(), SUITE)
        prepared = prepare(SUITE, flags, options)
    except RegradeError as error:
        return [
            Check.failed("settings", error, "Mend that flag, variable or line of regrade.toml.")
        ]
    access: Access | None = None
    try:
        access = orders.checked_access(prepared.suite, prepared.endpoints)
        where = prepared.order.project
        found = (
            f"The flags and {where / 'regrade.toml'} are valid."
            if where
            else "The flags are valid."
        )
        checks = [Check.passed("settings", found)]
    except RegradeError as error:
        remedy = "Name the grader and its format as `regrade run --help` says."
        checks = [Check.failed("settings", error, remedy)]
    if not options.cloud:
        checks += _on_this_machine(prepared, access)
    elif access is not None:
        from regrade.app.doctor import deployment

        checks += deployment.check(prepared.suite, access, options)
    scrub = Scrubber(access or {})
    for check in checks:
        check.found = " ".join(scrub(check.found).split())[:MAX_FOUND_CHARS]
    return checks


def _on_this_machine(prepared: Prepared, access: Access | None) -> Iterator[Check]:
    suite = prepared.suite
    checks, jobs = history.check(prepared)
    yield from checks
    sandbox = machine.check_sandbox(needed=graders.need_sandbox(suite))
    yield sandbox
    if access is None or sandbox.status == "failed":
        yield Check.skipped("grader", "It was not asked, because of the failure above.")
    else:
        yield from graders.check(suite, access, jobs)
    yield machine.check_firestore(prepared.workspace, suite.subject)
