"""What a few answers say about a grader's set-up. Whether its marks are right is for a run."""

from collections.abc import Sequence

from regrade.app.doctor.checks import Check
from regrade.engine.roles import Role
from regrade.errors import TargetError
from regrade.suites.replay.marking import Marking

Answer = Marking | TargetError

_FORMAT_REMEDY = "Check --api_mode. For any other format, see [wire] in docs/wires.md."


def verdicts(answers: Sequence[Answer]) -> list[Marking]:
    return [each for each in answers if isinstance(each, Marking) and each.kind == "verdict"]


def failure(name: str, role: Role, answers: Sequence[Answer]) -> Check | None:
    """The check that fails, if an answer is missing or unreadable, or if none is a mark."""
    markings = []
    for answer in answers:
        if isinstance(answer, TargetError):
            found = f"{answer} {answer.details.get('response_text', '')}"
            return Check.failed(name, found, _remedy(answer, role))
        if answer.kind == "malformed":
            return Check.failed(name, answer.message, _FORMAT_REMEDY)
        markings.append(answer)
    if verdicts(markings):
        return None
    found = f"It raised an exception each time, such as: {markings[0].error_text}"
    remedy = "See the grader's logs, and check that this history is that grader's."
    return Check.failed(name, found, remedy)


def _remedy(error: TargetError, role: Role) -> str:
    status = error.details.get("status_code")
    if status is None:
        if "response_text" in error.details:
            return f"Check that --{role.flag} is the grader itself, and not a page before it."
        return "See the grader's logs. If it is only slow, raise --timeout."
    if status in (401, 403):
        header = f"--{role.header_flag} 'NAME: VALUE' or {role.header_variable}"
        return f"Give the grader's key with {header}, and check the URL's path."
    if status == 407:
        return "Give the proxy's login in HTTP_PROXY, as http://USER:PASSWORD@HOST:PORT."
    if status < 400:
        return f"Redirects are not followed; give the final URL in --{role.flag}."
    if status == 429:
        return "Lower --max_concurrency, or add --request_delay."
    if status < 500:
        return f"Check the path in --{role.flag}. {_FORMAT_REMEDY}"
    return "See the logs of the grader and of any gateway before it."
