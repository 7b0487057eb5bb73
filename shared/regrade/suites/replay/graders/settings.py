"""The settings that choose the graders."""

from typing import Annotated, Any

from regrade.engine.settings import about
from regrade.engine.suite import Order
from regrade.suites.replay.wires.settings import WireFlags, WireSettings


class GraderSettings(WireSettings, kw_only=True):
    grader: Annotated[
        str | None, about("what to test, in place of --endpoint: KIND:ARGUMENT", metavar="SPEC")
    ] = None


class GraderFlags(WireFlags, kw_only=True):
    pass


def read_grader_flags(order: Order) -> dict[str, Any]:
    """The settings that `GraderFlags` stand for."""
    return {}
