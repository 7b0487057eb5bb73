"""The few largest items of a stream."""

import heapq
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Largest(Generic[Item]):
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._heap: list[tuple[float, int, Item]] = []
        self._seen = 0

    def add(self, size: float, item: Item) -> None:
        # The count settles a tie for the earlier item, so items are never compared.
        self._seen += 1
        heapq.heappush(self._heap, (size, -self._seen, item))
        if len(self._heap) > self._limit:
            heapq.heappop(self._heap)

    def items(self) -> tuple[Item, ...]:
        """The items kept, largest first."""
        return tuple(item for _, _, item in sorted(self._heap, reverse=True))
