"""Run in a checkout of compareExpressions by its own interpreter: requests in, verdicts out."""

import contextlib
import copy
import io
import json
import signal
import sys

SECONDS = 20


class TooSlow(BaseException):
    """Not an Exception, which the grader would catch."""


def give_up(*_):
    raise TooSlow


def verdict(grade, response, answer, params):
    """As the platform's base layer would give it: the cases are tried on a wrong response."""
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
    try:
        if grade(response, answer, copy.deepcopy(params))["is_correct"]:
            return True
        for case in params["cases"]:
            with contextlib.suppress(Exception):
                own = copy.deepcopy({**params, **case["params"]})
                if grade(response, case["answer"], own)["is_correct"]:
                    return bool(case["mark"])
    except (Exception, TooSlow):
        return None
    return False


def main():
    sys.path.insert(0, ".")
    from app.evaluation import evaluation_function

    signal.signal(signal.SIGVTALRM, give_up)
    with contextlib.redirect_stdout(io.StringIO()):
        verdicts = [verdict(evaluation_function, *request) for request in json.load(sys.stdin)]
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(json.dumps(verdicts))


if __name__ == "__main__":
    main()
