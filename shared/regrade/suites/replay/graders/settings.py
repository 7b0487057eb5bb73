"""The settings that choose the graders."""

from typing import Annotated, Any

from msgspec import Meta

from regrade.engine.settings import about, validate
from regrade.engine.suite import Order
from regrade.errors import UsageError
from regrade.suites.replay.graders.checkout import KINDS, Checkout
from regrade.suites.replay.wires.settings import WireFlags, WireSettings


class GraderSettings(WireSettings, kw_only=True):
    grader: Annotated[
        str | None,
        about(
            "what to test, in place of --endpoint: python:FILE.py:NAME, python:MODULE:NAME, or"
            " serve:COMMAND for a server that listens on $PORT",
            metavar="SPEC",
        ),
    ] = None
    baseline_ref: Annotated[
        str | None,
        about("a git revision of --grader, whose replies are then the standard", metavar="REV"),
    ] = None
    python: Annotated[
        str | None,
        about("the grader's interpreter (default: built from its requirements)", metavar="PATH"),
    ] = None
    baseline_python: Annotated[
        str | None, about("the interpreter for --baseline_ref, if it needs another", metavar="PATH")
    ] = None
    grader_file: Annotated[
        list[str],
        about(
            "a file or folder that the grader needs, for each revision that lacks it",
            metavar="PATH",
        ),
    ] = []
    grader_variable: Annotated[
        list[str], about("a variable that the grader may read", metavar="NAME")
    ] = []
    grader_network: Annotated[bool, about("let the grader use the network")] = False
    grader_memory_mb: Annotated[
        int,
        Meta(ge=64),
        about("most memory for each of a Python grader's processes", expects="64 or more"),
    ] = 2048
    no_sandbox: Annotated[bool, about("run the grader with all your own rights")] = False
    checkout: Checkout | None = None
    """The grader's code as it was when the run began."""

    @property
    def fresh_replies(self) -> bool:
        """Whether every request must really be asked, though its reply is cached."""
        return False


class GraderFlags(WireFlags, kw_only=True):
    pass


def read_grader_flags(order: Order) -> dict[str, Any]:
    """Fix the grader's code for the run, and make its paths and revision whole."""
    values = {k: v for k, v in order.values.items() if k in GraderSettings.__struct_fields__}
    if "checkout" in values:
        raise UsageError("checkout: no such setting")
    if str(values.get("grader")).partition(":")[0] not in KINDS:
        if "baseline_ref" in values:
            raise UsageError("baseline_ref: it needs --grader python:... or serve:..., not a URL")
        # regrade.toml may describe the checkout, while this run asks a deployment.
        unused: dict[str, Any] = {"python": None, "baseline_python": None}
        return unused | {"grader_file": [], "grader_variable": []}
    if order.for_cloud:
        return {}
    from regrade.suites.replay.graders.pinning import pin

    settings = validate({"eval_function_name": "grader", **values}, GraderSettings)
    return pin(settings, order.folder_for("grader"), order.home)
