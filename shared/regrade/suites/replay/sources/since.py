"""`--since`, for rows whose dates may have the day or the month first."""

from collections.abc import Iterator
from datetime import datetime
from typing import Generic, TypeVar

from regrade.errors import UsageError
from regrade.inputs.dates import parse_moment, shows_day_first, zoneless_utc

Row = TypeVar("Row")


class Since(Generic[Row]):
    def __init__(self, earliest: datetime) -> None:
        self._earliest = earliest
        self._orders: set[bool] = set()
        self._waiting: list[tuple[Row, str, str]] = []

    def is_recent(self, row: Row, date: str, where: str) -> bool | None:
        """None if that depends on the order of day and month. Then `settled` gives the row."""
        if (order := shows_day_first(date)) is not None:
            self._orders.add(order)
        readings = {self._reaches(date, day_first, where) for day_first in (False, True)}
        if len(readings) == 1:
            return readings.pop()
        self._waiting.append((row, date, where))
        return None

    def settled(self) -> Iterator[tuple[Row, bool]]:
        """The rows that waited, and whether each is recent in the order that the others show."""
        day_first = next(iter(self._orders)) if len(self._orders) == 1 else None
        for row, date, where in self._waiting:
            yield row, self._reaches(date, day_first, where)

    def _reaches(self, date: str, day_first: bool | None, where: str) -> bool:
        if not date.strip():
            raise UsageError(f"{where}: --since needs a created_at")
        try:
            return zoneless_utc(parse_moment(date, day_first)) >= self._earliest
        except ValueError as error:
            raise UsageError(f"{where}: {error}") from None
