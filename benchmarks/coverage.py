"""How many changed requests a sample of 500 finds, by coverage and uniformly.

The history is the recorded corpus with skewed popularity: areas, and the responses within an
area, are shuffled and then drawn with a weight of 1 / rank.
"""

import random
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import msgspec

from regrade import wiring
from regrade.engine.suite import Sampling
from regrade.suites.replay import sample
from regrade.suites.replay.settings import ReplaySettings
from tests.support.corpus import Corpus
from tests.support.needs import ROOT

SUBMISSIONS, LIMIT, HISTORIES = 50_000, 500, 10


def skewed_history(corpus, chance):
    by_area = defaultdict(list)
    for row in corpus.rows():
        by_area[row["area"]].append(row)
    rows, weights = [], []
    for area_rank, area in enumerate(chance.sample(list(by_area.values()), len(by_area)), 1):
        rows += chance.sample(area, len(area))
        shares = [1 / rank for rank in range(1, len(area) + 1)]
        weights += [share / sum(shares) / area_rank for share in shares]
    drawn = chance.choices(rows, weights, k=SUBMISSIONS)
    return [{**row, "id": f"s{number}"} for number, row in enumerate(drawn)]


def is_changed(entry):
    old, new = (entry[version]["body"].get("result") for version in ("old", "new"))
    if new is None:
        return old is not None
    return new["is_correct"] != (old is not None and old["is_correct"])


def found(corpus, history, method, seed):
    """Changed requests in the sample, and areas that it missed."""
    settings = ReplaySettings(
        eval_function_name="f", from_file=str(history), sql_limit=LIMIT, sampling=method, seed=seed
    )
    services = wiring.local(history.parent / "home").services
    sampling = Sampling(services.store, services.files, {}, None)
    jobs = sample.jobs(settings, sampling)
    changed = sum(is_changed(corpus.recorded(job.request.plain()._asdict())) for job in jobs)
    return changed, sampling.notes["areas"] - sampling.notes["areas_tested"]


def main():
    if not (folder := ROOT.parent / "shared" / "data" / "graders").exists():
        print("Coverage sampling: not measured without the recorded corpus.")
        return
    corpus, results = Corpus(folder), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        history = Path(scratch) / "history.jsonl"
        for seed in range(HISTORIES):
            rows = skewed_history(corpus, random.Random(seed))
            history.write_bytes(msgspec.json.Encoder().encode_lines(rows))
            for method in ("uniform", "coverage"):
                results[method].append(found(corpus, history, method, seed / HISTORIES))
    means = {
        method: [fmean(each) for each in zip(*runs, strict=True)]
        for method, runs in results.items()
    }
    for method, (changed, missed) in means.items():
        print(f"{method}: {changed:.1f} changed requests found, {missed:.1f} areas missed")
    print(f"Coverage finds {means['coverage'][0] / means['uniform'][0]:.2f}x as many.")


if __name__ == "__main__":
    main()
