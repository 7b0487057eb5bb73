"""Whether this machine has a sandbox, and can use Firestore."""

from regrade.app.doctor.checks import Check
from regrade.app.workspace import Workspace
from regrade.errors import RegradeError, UsageError
from regrade.host.sandbox import Sandbox
from regrade.suites.replay.graders.settings import GraderSettings


def check_sandbox(settings: GraderSettings) -> Check:
    """Make an empty sandbox. Its lack is a failure only for a grader that would run in one."""
    try:
        Sandbox().check("the grader")
    except UsageError as error:
        if settings.no_sandbox or not settings.checkout:
            return Check.skipped("sandbox", "There is none here, and these settings need none.")
        remedy = "Install bubblewrap and allow unprivileged user namespaces, or add --no_sandbox."
        return Check.failed("sandbox", error, remedy)
    return Check.passed("sandbox", "bubblewrap works.")


def check_firestore(workspace: Workspace, subject: str) -> Check:
    """Try the rights and the index that a run needs, if Firestore is configured."""
    if workspace.remote is None:
        unconfirmed = workspace.ledgers.read("acceptances", subject).unconfirmed
        if unconfirmed:
            remedy = "No run can pass until you set GCP_PROJECT_ID or run `regrade accept move`."
            return Check.failed("firestore", f"{unconfirmed}.", remedy)
        return Check.skipped("firestore", "It is not configured, so runs stay on this machine.")
    from regrade.backends.google.firestore.trial import SIGN_IN, TrialError

    try:
        workspace.remote.try_out(subject)
    except TrialError as error:
        return Check.failed("firestore", error, error.remedy)
    except RegradeError as error:
        return Check.failed("firestore", error, SIGN_IN)
    return Check.passed("firestore", f"{workspace.remote.address} can be read, written and listed.")
