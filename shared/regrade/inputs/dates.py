"""Dates as people and spreadsheets spell them."""

from datetime import UTC, datetime

_DEFAULTS = (datetime(2000, 1, 1), datetime(2001, 2, 2))


def parse_moment(text: str) -> datetime:
    """Keeps a zone if one is given. Raises `ValueError` where the date is unclear."""
    text = text.strip()
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser

    orders = (False,) if text[:4].isdecimal() else (False, True)
    try:
        readings = {
            parser.parse(text, default=default, dayfirst=day_first)
            for default in _DEFAULTS
            for day_first in orders
        }
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a date; write it as YYYY-MM-DD") from None
    if len(readings) > 1:
        raise ValueError(f"{text!r} could be more than one date; write it as YYYY-MM-DD")
    return readings.pop()


def zoneless_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except OverflowError:
        raise ValueError(f"{moment.isoformat()} is out of range") from None
