"""How many of the recorded upgrade's changes the referee decides, and what an opinion costs.

Every change that it calls wrong is printed, so that a person can tell a bug from a false alarm.
"""

import time
from collections import Counter

from benchmarks.corpus_parts import PARTS, is_changed, load, params_of, part_of, verdict
from regrade.referee import opinion


def timed(requests):
    start = time.process_time()
    opinions = [opinion(*request) for request in requests]
    return opinions, (time.process_time() - start) * 1000


def report(part, judged):
    changes, everything = Counter(), Counter()
    for entry, answer, found in judged:
        new = verdict(entry["new"])
        if found.correct is None:
            call = "undecided"
        else:
            call = "right" if found.correct == new else "wrong"
        everything[call] += 1
        if is_changed(entry):
            changes[call] += 1
            if call != "right":
                print(f"  {call}: {entry['response']!r} for {answer!r}, now {new}: {found.reason}")
    for name, counts in (("changes", changes), ("requests", everything)):
        share = 1 - counts["undecided"] / counts.total()
        print(f"{part}: {share:.1%} of {counts.total()} {name} decided; new verdict {dict(counts)}")


def main():
    corpus, _ = load()
    areas = [corpus.areas[entry["area"]] for entry in corpus.replies]
    requests = [
        (entry["response"], area["answer"], params_of(area))
        for entry, area in zip(corpus.replies, areas, strict=True)
    ]
    _, algebra = timed([("2y", "y+y", {})])
    _, units = timed([("1 m", "100 cm", {"physical_quantity": True})])
    opinions, cost = timed(requests)
    judged = list(zip(corpus.replies, [area["answer"] for area in areas], opinions, strict=True))
    for part in PARTS:
        report(part, [each for each in judged if part_of(each[0]["area"]) == part])
    print(f"CPU: {cost / len(requests):.2f} ms a request, each seen for the first time")
    print(f"CPU, once: {algebra:.0f} ms at the first expression, {units:.0f} ms at the first unit")


if __name__ == "__main__":
    main()
