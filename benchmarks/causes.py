"""How often the largest group names the true cause of a planted bug."""

import tempfile
from pathlib import Path

from tests.analysis.planted import BUGS, misses

SIZES = (500, 2000)
# Not the histories that the search was tuned on, or the one in the tests.
SEEDS = (41, 42, 43)


def main():
    for size in SIZES:
        missed = 0
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                for bug, top in misses(Path(folder), size, seed).items():
                    missed += 1
                    print(f"  missed in history {seed}: {bug}; the largest group was {top}")
        trials = len(BUGS) * len(SEEDS)
        named = trials - missed
        print(f"{size:,} submissions: {named} of {trials} named ({named / trials:.0%})")


if __name__ == "__main__":
    main()
