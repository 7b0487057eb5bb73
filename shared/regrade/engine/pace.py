"""When the next request may leave: the spacing between requests, and adaptive concurrency."""

import asyncio
import time
from collections import deque


class Pace:
    """Keeps requests at least `interval` seconds apart."""

    def __init__(self, interval: float = 0.0, wait_first: bool = False) -> None:
        self._interval = interval
        self._last = time.monotonic() if wait_first else -interval
        self._turn = asyncio.Lock()

    @property
    def backing_off(self) -> bool:
        """Whether throttling is our own probing, and so no reason to give up on a record."""
        return False

    async def enter(self) -> None:
        if self._interval:
            async with self._turn:
                await asyncio.sleep(self._last + self._interval - time.monotonic())
                self._last = time.monotonic()

    def leave(self, seconds: float, throttled: bool) -> None:
        pass


class AdaptivePace(Pace):
    """Raises the limit on requests in flight while throughput rises with it."""

    def __init__(self, interval: float, ceiling: int) -> None:
        super().__init__(interval)
        self._waiting: deque[asyncio.Future[None]] = deque()
