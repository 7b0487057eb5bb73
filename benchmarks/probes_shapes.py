"""How many more changes a sample finds when each area's unseen shapes come first.

The histories are those of the coverage benchmark, cut down in proportion for a part of the areas.
"""

import random
from collections import Counter, defaultdict

from benchmarks.corpus_parts import PARTS, is_changed, load, part_of
from regrade.probes import shape

SUBMISSIONS, LIMIT, HISTORIES = 50_000, 500, 30


def skewed(areas, size, chance):
    requests, weights = [], []
    for area_rank, area in enumerate(chance.sample(areas, len(areas)), 1):
        requests += chance.sample(area, len(area))
        shares = [1 / rank for rank in range(1, len(area) + 1)]
        weights += [share / sum(shares) / area_rank for share in shares]
    return chance.choices(requests, weights, k=size)


def in_turn(requests, group_of):
    """The first request of each group, then the second of each, and so on."""
    taken, turns = Counter(), {}
    for request in requests:
        taken[group_of(request)] += 1
        turns[request] = taken[group_of(request)]
    return sorted(requests, key=turns.get)


def main():
    corpus, _ = load()
    for parts in (PARTS, PARTS[:1], PARTS[1:]):
        areas = defaultdict(list)
        for entry in corpus.replies:
            if part_of(entry["area"]) in parts:
                areas[entry["area"]].append((entry["area"], entry["response"], is_changed(entry)))
        share = len(areas) / len(corpus.areas)
        found = Counter()
        for seed in range(HISTORIES):
            chance = random.Random(seed)
            history = skewed(list(areas.values()), round(SUBMISSIONS * share), chance)
            distinct = sorted(set(history))
            chance.shuffle(distinct)
            by_shape = in_turn(distinct, lambda request: (request[0], shape(request[1])))
            orders = {
                "uniform": history,
                "areas": in_turn(distinct, lambda request: request[0]),
                "shapes": in_turn(by_shape, lambda request: request[0]),
            }
            for name, order in orders.items():
                found[name] += sum(changed for *_, changed in set(order[: round(LIMIT * share)]))
        print(
            f"{' and '.join(parts)}: {found['areas'] / found['uniform']:.2f}x a uniform sample with"
            f" areas in turn, {found['shapes'] / found['uniform']:.2f}x with unseen shapes first"
        )


if __name__ == "__main__":
    main()
