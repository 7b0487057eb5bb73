"""What the harness itself costs: 2,000 items and an instant model, beside three other tools.

`make bench-models` installs the others. One answer in ten is wrong, so every tool must score 0.9.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import interleaved, timed
from tests.support.needs import ROOT

ITEMS, ROUNDS = 2000, 5
PEERS = ROOT / ".rig" / "peers"
CONTENDERS = Path(__file__).with_name("models_contenders")


def run(python, script, dataset):
    figures = timed([python, CONTENDERS / f"{script}.py", dataset])
    if round(figures["score"], 6) != 0.9:
        raise RuntimeError(f"{script} scored {figures['score']}, not 0.9")
    return figures


def main():
    with tempfile.TemporaryDirectory() as folder:
        dataset = Path(folder, "sums.jsonl")
        rows = (
            {"prompt": f"What is {n} + {n % 7} ?", "answer": str(n + n % 7 + (n % 10 == 0))}
            for n in range(ITEMS)
        )
        dataset.write_text("".join(json.dumps(row) + "\n" for row in rows))
        tools = {"regrade": partial(run, sys.executable, "with_regrade", dataset)}
        for peer in ("modelgauge", "pydantic-evals", "inspect-ai"):
            if (python := PEERS / peer / "bin" / "python").exists():
                tools[peer] = partial(run, python, f"with_{peer.replace('-', '_')}", dataset)
            else:
                print(f"{peer} is not installed; `make bench-models` installs it.")
        # It takes most of a minute, so it runs once.
        slow = {name: tools.pop(name) for name in ["inspect-ai"] if name in tools}
        results = vars(interleaved(ROUNDS, **tools)) | vars(interleaved(1, **slow))
    ours = results["regrade"]
    print(
        f"{'':16}{'CPU ms an item':>16}{'ratio':>8}{'with start-up':>16}{'ratio':>8}{'peak MB':>9}"
    )
    for name, each in results.items():
        print(
            f"{name:16}{1000 * each.work / ITEMS:16.3f}{each.work / ours.work:8.1f}"
            f"{1000 * each.cpu / ITEMS:16.3f}{each.cpu / ours.cpu:8.1f}{each.mb:9.0f}"
        )


if __name__ == "__main__":
    main()
