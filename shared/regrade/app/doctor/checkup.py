"""Chooses the checks that a set-up needs, and makes them."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from regrade import wiring
from regrade.app import orders
from regrade.app.doctor import graders, history, machine
from regrade.app.doctor.checks import Check, Checkup
from regrade.app.environment import load_env_file
from regrade.app.loops import blocking
from regrade.app.options import Options
from regrade.app.running import Prepared, prepare
from regrade.engine.access import Access
from regrade.engine.scrubbing import Scrubber
from regrade.errors import RegradeError
from regrade.inputs.paths import absolute
from regrade.inputs.project_file import FILE_NAME

SUITE = "replay"
MAX_FOUND_CHARS = 1000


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
        return [_bad_settings(error)]
    if options.cloud:
        return _in_the_cloud(prepared, options)
    return _on_this_machine(prepared)


def _in_the_cloud(prepared: Prepared, options: Options) -> list[Check]:
    from regrade.app.doctor import deployment

    settings, access = _settings(prepared)
    if access is None:
        return [settings]
    return [settings, *_scrubbed(deployment.check(prepared.suite, access, options), access)]


def _on_this_machine(prepared: Prepared) -> list[Check]:
    suite = prepared.suite
    sandbox = machine.check_sandbox(suite.settings)
    if sandbox.status == "failed":
        # Checking the graders' flags would only find the same fault again.
        settings, access = Check.skipped("settings", "The grader's flags need the sandbox."), None
    else:
        settings, access = _settings(prepared)
    of_history, jobs = history.check(prepared)
    if access is None:
        of_graders = [Check.skipped("grader", "It cannot be asked until that is mended.")]
    else:
        of_graders = _scrubbed(graders.check(suite, access, jobs), access)
    firestore = machine.check_firestore(prepared.workspace, suite.subject)
    return [settings, *of_history, sandbox, *of_graders, firestore]


def _settings(prepared: Prepared) -> tuple[Check, Access | None]:
    try:
        access = orders.checked_access(prepared.suite, prepared.endpoints)
    except RegradeError as error:
        return _bad_settings(error), None
    folder = prepared.order.project
    read = f"The flags and {folder / FILE_NAME}" if folder else "The flags"
    return Check.passed("settings", f"{read} are valid."), access


def _bad_settings(error: RegradeError) -> Check:
    return Check.failed("settings", error, f"Mend that flag, variable or line of {FILE_NAME}.")


def _scrubbed(checks: list[Check], access: Access) -> list[Check]:
    """A grader may echo its key or its path."""
    scrub = Scrubber(access)
    for check in checks:
        check.found = scrub(check.found)[:MAX_FOUND_CHARS]
    return checks
