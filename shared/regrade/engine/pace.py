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
        self._not_before = time.monotonic() + interval * wait_first
        self._turn = asyncio.Lock()

    async def enter(self) -> None:
        if self._interval or time.monotonic() < self._not_before:
            async with self._turn:
                while (wait := self._not_before - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                self._not_before = time.monotonic() + self._interval

    def leave(self, seconds: float, overloaded: bool) -> None:
        pass

    def take_blame(self, wait: float, rate_limited: bool) -> bool:
        """Told of a refusal. True if our own probing caused it, so that it costs no retry."""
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

    def take_blame(self, wait: float, rate_limited: bool) -> bool:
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
    """Climbs while latency stays level, which is while throughput rises with it. No I/O.

    It doubles at first. After the first sign of overload it moves in steps of a tenth.
    """

    CLIMB_BELOW = 1.15
    SHRINK_ABOVE = 1.3
    SMALLEST_ROUND = 12
    ROUNDS_OF_REST = 3

    def __init__(self, ceiling: int) -> None:
        self.value = min(2, ceiling)
        self._ceiling = ceiling
        self._doubling = True
        self._rest = 0
        self._unloaded = math.inf
        """The target's latency without queueing; a cautious, high estimate."""
        self._before_shrinking = math.inf
        self._round: list[float] = []
        self._stale = 0
        """Answers still to come for requests that were sent under the last limit."""

    def refused(self) -> None:
        self._doubling, self._rest = False, self.ROUNDS_OF_REST
        self._change(self.value - 1)

    def answered(self, seconds: float) -> None:
        if self._stale:
            self._stale -= 1
            return
        self._round.append(seconds)
        if len(self._round) >= max(self.SMALLEST_ROUND, self.value):
            self._change(self._next_value())

    def _next_value(self) -> int:
        mean = fmean(self._round)
        # Twice the standard error, so that uneven requests are not taken for overload.
        doubt = 2 * math.dist(self._round, [mean] * len(self._round)) / len(self._round)
        self._unloaded = min(self._unloaded, mean + doubt)
        if self._before_shrinking <= mean * 1.05:
            # Fewer requests did not help: the target has become slower on its own.
            self._unloaded = mean + doubt
        self._before_shrinking = math.inf
        slowdown = (mean - doubt) / self._unloaded if self._unloaded else 1.0
        if slowdown > self.SHRINK_ABOVE:
            self._doubling, self._before_shrinking = False, mean
            return int(self.value * max(0.5, 1.1 / slowdown))
        if self._rest:
            self._rest -= 1
        elif slowdown < self.CLIMB_BELOW:
            return self.value * 2 if self._doubling else self.value + max(1, self.value // 10)
        return self.value

    def _change(self, value: int) -> None:
        value = max(1, min(value, self._ceiling))
        self._stale = self.value if value != self.value else 0
        self.value = value
        self._round.clear()
