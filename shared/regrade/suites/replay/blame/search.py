"""Bisection for one change, over steps numbered from 0, which is known to lack it. No I/O."""

from collections.abc import Callable, Collection, Iterable
from itertools import pairwise


class Search:
    """Finds the step from which a change is there.

    The last step is not assumed to have it: a search that never sees it finds nothing.
    """

    def __init__(
        self, last: int, broken: Collection[int], undoing: Callable[[int], Iterable[int]]
    ) -> None:
        """`broken` may grow. `undoing` gives the later steps that look like reverts of one."""
        self._last, self._broken, self._undoing = last, broken, undoing
        self._has_change = {0: False}
        self._crashes: dict[int, str] = {}

    def saw(self, step: int, has_change: bool) -> None:
        self._has_change[step] = has_change

    def saw_crash(self, step: int, which: str) -> None:
        """Note a step that shows neither side. `which` tells one crash from another."""
        self._crashes[step] = which

    @property
    def bounds(self) -> tuple[int, int]:
        """The last step seen without the change, and the first after it seen with it."""
        low = max(step for step, has in self._has_change.items() if not has)
        later = (step for step in self._has_change if step > low)
        return low, min(later, default=self._last + 1)

    @property
    def found(self) -> bool:
        return self.bounds[1] <= self._last

    def next_step(self) -> int | None:
        """The step to look at, or None when the search is over."""
        low, high = self.bounds
        unclear = sorted(step for step in {*self._broken, *self._crashes} if low < step < high)
        gaps = [gap for gap in pairwise([low, *unclear, high]) if self._is_open(*gap)]
        if gaps:
            start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
            return (start + end) // 2
        if not self.found:
            return None
        # A change that was reverted and is there again came from a later step.
        reverts = {later for step in range(low + 1, high + 1) for later in self._undoing(step)}
        unseen = reverts.difference(self._has_change, self._crashes, self._broken)
        return max((step for step in unseen if high < step < self._last), default=None)

    def _is_open(self, start: int, end: int) -> bool:
        """Between two steps that crash alike, the others are taken to do so too."""
        same_crash = start in self._crashes and self._crashes[start] == self._crashes.get(end)
        return end - start > 1 and not same_crash
