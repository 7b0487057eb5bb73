"""CSV cells that no spreadsheet runs as a formula. assets/script/csv.js has the same guard."""

import re

_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_SIGN = f"[{re.escape(''.join(_SIGNS))}]"
# A spreadsheet that expects another separator starts a cell after `;`, a tab or a line break.
_FORMULA = re.compile(rf'(^\s*|[;\t\r\n]"*)(?={_SIGN})')
_GUARD = re.compile(rf"^'(?={_SIGN})")


def inert(cell: str) -> str:
    # Most cells are plainly safe, and the pattern is slow.
    if cell.isprintable() and ";" not in cell and not cell.lstrip().startswith(_SIGNS):
        return cell
    return _FORMULA.sub(r"\1'", cell)


def as_written(cell: str) -> str:
    """A short cell, such as an id, without the apostrophe that `inert` put before it."""
    return _GUARD.sub("", cell)
