"""The made-up histories behind the fixtures, and the graders that answer them."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

from tests.support.graders import reply_of, request_parts

# The fixtures' graders listened here, below the ports that the system hands out.
PORT = 28461
FUNCTIONS = {"legacy": "oldLegacy", "mued": "oldMued"}
PARAMS = {"rtol": 0.05, "grid": [[1, 2], [3]]}


def _row(name, response, grade, answer="x", **more):
    usual = {"area": "q1", "grade_params": PARAMS}
    return {"id": name, "response": response, "answer": answer, "grade": grade, **usual, **more}


HISTORY = [
    _row("right", "x", 1),
    _row("right-twin", "x", 1),
    _row("wrong", "y", 0),
    _row("lost", 'lost "½" × π', 1),  # noqa: RUF001
    _row("lost-twin", 'lost "½" × π', 1),  # noqa: RUF001
    _row("lost-matrix", [["1", "0"], ["0", "1.10"]], 1, answer={"rows": [[1, 0], [0, 1.1]]}),
    _row("gained", "now right", 0, area="q2"),
    _row("raises", "raise new", 0, area="q3"),
    _row("raised-before", "raise old", 0, error="Cannot read `raise old`"),
    _row("reworded", "z", 0, feedback="Try again."),
    _row("errored", "teapot", 0),
    _row("skipped", "half", 0.5),
    _row("flaky", "flaky", 1, area="q4"),
    _row("stale", "stale", 1, area="q5"),
    _row("accepted-verdict", "fixed, now right", 0, area="q6"),
    _row("accepted-exception", "raise on purpose", 0, area="q7"),
    _row("excluded", "excluded", 1, area="q8"),
]
# For the runs that stop. Every third verdict changes.
LONG_HISTORY = [_row(f"s{n:02}", f"answer {n}", int(n % 3 == 0)) for n in range(12)]
PROMPTS = [{"id": f"p{n}", "prompt": f"say {n}", "answer": f"say {n - n % 2}"} for n in range(6)]


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def candidate():
    """The grader under test, in either wire format."""
    flips = cycle([False, True])

    def rule(response, answer, _params):
        if str(response).startswith("raise"):
            raise ValueError(f"Cannot read `{response}`")
        if response == "flaky":
            return next(flips), ""
        return response == answer or str(response).endswith("now right"), ""

    def answer(payload):
        if request_parts(payload)[0] == "teapot":
            return 418, "Not now."
        if request_parts(payload)[0] == "half" and "submission" in payload:
            return 200, [{"awardedPoints": 0.5}]
        return reply_of(rule, payload)

    return answer


def production(payload):
    """Agrees with the history, but for the stale record."""

    def rule(response, _answer, _params):
        (grade,) = {row["grade"] for row in HISTORY if row["response"] == response}
        return grade == 1 and response != "stale", ""

    return reply_of(rule, payload)


def model(payload):
    message = {"role": "assistant", "content": payload["messages"][-1]["content"]}
    return 200, {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}


@contextmanager
def at_the_recorded_address(answer):
    """Serves `answer(payload)` on PORT, and yields the URL that the fixtures' runs were given."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, reply = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            with suppress(BrokenPipeError):
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{PORT}/grade"
        finally:
            server.shutdown()
