"""The interval of a pass rate whose records are not independent."""

from collections.abc import Collection

from regrade.engine.gate import wilson


def clustered_wilson(clusters: Collection[tuple[int, int]]) -> tuple[float, float]:
    """A 95% interval, given the passes and the records of each distinct item.

    Repeats of an item tend to agree, so Wilson's interval is given the number of independent
    records that would vary as much as these do. That lies between the items and the records.
    """
    items = len(clusters)
    passed, records = sum(p for p, _ in clusters), sum(n for _, n in clusters)
    if not records:
        return wilson(0, 0)
    rate = passed / records
    effective: float = items
    if items > 1 and 0 < passed < records:
        spread = sum((p - rate * n) ** 2 for p, n in clusters) * items / (items - 1)
        effective = rate * (1 - rate) * records**2 / spread if spread else records
        effective = min(max(effective, items), records)
    return wilson(rate * effective, effective)
