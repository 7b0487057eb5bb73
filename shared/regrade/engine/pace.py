"""When the next request may leave: the spacing between requests, and adaptive concurrency."""

import asyncio
import math
import time
from collections import deque
from statistics import fmean


class Pace:
    """Keeps requests at least `interval` seconds apart."""

    def __init__(self, interval: float = 0.0, wait_first: bool = False) -> None:
        self._interval = interval
        self._not_before = time.monotonic() + (interval if wait_first else 0.0)
        self._turn = asyncio.Lock()

    async def enter(self) -> None:
        if self._interval or time.monotonic() < self._not_before:
            async with self._turn:
                while (wait := self._not_before - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                self._not_before = time.monotonic() + self._interval

    def leave(self, seconds: float, overloaded: bool) -> None:
        pass

    def caused_refusal(self, wait: float, rate_limited: bool) -> bool:
        """Whether our own probing caused a refusal, which then costs the record no retry."""
        return False


class AdaptivePace(Pace):
    """Holds the requests in flight to what a `Limit` finds that the target can take."""

    def __init__(self, interval: float, ceiling: int) -> None:
        super().__init__(interval)
        self.limit = Limit(ceiling)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            await super().enter()
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._in_flight -= 1
                self._admit()
            raise

    def leave(self, seconds: float, overloaded: bool) -> None:
        self._in_flight -= 1
        if overloaded:
            self.limit.refused()
        elif self._waiting:
            # With nobody waiting, the limit is not what holds the run back.
            self.limit.answered(seconds)
        self._admit()

    def caused_refusal(self, wait: float, rate_limited: bool) -> bool:
        if self.limit.value == 1 and rate_limited:
            # Even one at a time is too fast, so every lane waits.
            self._not_before = max(self._not_before, time.monotonic() + wait)
        return rate_limited or self.limit.value > 1

    def _admit(self) -> None:
        while self._waiting and self._in_flight < self.limit.value:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(None)


class Limit:
    """Hill-climbs on throughput, taken as requests in flight over their mean latency. No I/O.

    It doubles while that pays. Then it rests at the best limit, and now and then tries a step up
    or down. A step up must raise throughput; a step down need only keep it.
    """

    STEP = 1.25
    GAIN_TO_DOUBLE, GAIN_TO_CLIMB, KEPT_TO_DESCEND = 1.2, 1.05, 0.98
    SMALLEST_ROUND, LARGEST_ROUND = 16, 400
    LONGEST_REST = 12

    def __init__(self, ceiling: int) -> None:
        self.value = self._best = min(2, ceiling)
        self._ceiling = ceiling
        self._best_throughput = 0.0
        self._doubling = self._upward = True
        self._rest = self._failed_steps = 0
        self._round: list[float] = []
        self._stale = 0
        """Answers still to come for requests that were sent under the last limit."""

    def refused(self) -> None:
        self._change(self.value - 1)
        self._best, self._doubling, self._rest = self.value, False, self.LONGEST_REST

    def answered(self, seconds: float) -> None:
        if self._stale:
            self._stale -= 1
            return
        self._round.append(seconds)
        size = len(self._round)
        if size % max(self.SMALLEST_ROUND, self.value):
            return
        # Uneven requests need a longer round before a difference means anything.
        mean = fmean(self._round)
        error = math.dist(self._round, [mean] * size) / size
        tolerated = 0.04
        if self._doubling:
            tolerated = 0.07 if self._failed_steps else 0.12
        if error <= mean * tolerated or size >= self.LARGEST_ROUND:
            self._change(self._next_value(self.value / mean))

    def _next_value(self, throughput: float) -> int:
        if self.value != self._best and not self._step_paid(throughput):
            self._failed_steps += 1
            if self._doubling:
                # The first failure may be chance, and giving up early would be costly.
                self._doubling = (
                    self._failed_steps == 1 and throughput > 0.8 * self._best_throughput
                )
            else:
                self._upward = not self._upward
                self._rest = min(2 * self._failed_steps - 2, self.LONGEST_REST)
            return self._best
        if self.value != self._best:
            self._failed_steps = 0
        self._best, self._best_throughput = self.value, throughput
        if self._rest:
            self._rest -= 1
            return self.value
        if self.value in (1, self._ceiling):
            self._upward, self._doubling = self.value == 1, False
        if self._upward:
            return self.value * 2 if self._doubling else math.ceil(self.value * self.STEP)
        return int(self.value / self.STEP)

    def _step_paid(self, throughput: float) -> bool:
        upward = self.GAIN_TO_DOUBLE if self._doubling else self.GAIN_TO_CLIMB
        needed = upward if self.value > self._best else self.KEPT_TO_DESCEND
        return throughput >= needed * self._best_throughput

    def _change(self, value: int) -> None:
        value = max(1, min(value, self._ceiling))
        self._stale = self.value if value != self.value else 0
        self.value = value
        self._round.clear()
