"""What every contender shares. Each runs as a script, in its own environment."""

import json
import os
import sys
import time
from pathlib import Path

# These tools' telemetry is opt-in; this keeps a developer's own opt-in out of the benchmark.
for _name in [name for name in os.environ if name.startswith(("LOGFIRE", "INSPECT_", "OTEL_"))]:
    del os.environ[_name]


def model(prompt):
    words = prompt.split()
    return str(int(words[2]) + int(words[4]))


def rows():
    return [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]


def report(evaluate):
    """Prints the score, and the CPU seconds of reading, running, storing and aggregating."""
    began = time.process_time()
    score = evaluate()
    print(json.dumps({"score": score, "work": time.process_time() - began}))
