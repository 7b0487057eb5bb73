"""An in-process queue. Any free lane takes the next batch, so none idles while work is left."""

from collections.abc import Iterable, Iterator

from regrade.engine.run import Batch


class LocalQueue:
    """Holds iterators, not batches, so only the batches being worked are in memory."""

    def __init__(self) -> None:
        self._sources: list[Iterator[Batch]] = []

    def publish(self, batches: Iterable[Batch]) -> None:
        self._sources.append(iter(batches))

    def publish_last(self, batches: Iterable[Batch]) -> None:
        """Put them behind everything that is waiting."""
        self._sources.insert(0, iter(batches))

    def finished(self, run_id: str) -> None:
        """Nothing to deliver: the runner aggregates as soon as its lanes are idle."""

    def take(self) -> Batch | None:
        while self._sources:
            if batch := next(self._sources[-1], None):
                return batch
            self._sources.pop()
        return None

    def clear(self) -> None:
        self._sources.clear()
