"""Seeded misdelivery for the push relay."""

import random
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Fate:
    lost: bool = False
    delay: float = 0
    # After the ack, deliver this many of the key's latest messages again, in order.
    replays: int = 0


@dataclass(frozen=True)
class Faults:
    """Each fault is a probability, or a function of the message that says whether it strikes."""

    seed: int = 0
    duplicate: float | Callable = 0
    delay: float | Callable = 0
    lose: float | Callable = 0
    longest_delay: float = 0.05

    def fate(self, position, message):
        """What happens to the subscription's `position`-th message."""
        chance = random.Random(f"{self.seed}/{position}")

        def strikes(fault):
            return fault(message) if callable(fault) else chance.random() < fault

        return Fate(
            lost=strikes(self.lose),
            delay=chance.uniform(0, self.longest_delay) if strikes(self.delay) else 0,
            replays=chance.randint(1, 3) if strikes(self.duplicate) else 0,
        )
