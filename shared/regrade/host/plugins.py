"""Finds what regrade bundles, or an installed package adds, by name.

`group` is an entry-point group. `bundled` maps a name to "module:attribute", and wins over an
installed package's entry of the same name.
"""

import re
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from regrade.errors import UsageError
from regrade.inputs.spelling import did_you_mean


def names(group: str, bundled: Mapping[str, str]) -> list[str]:
    """List every name that `find` knows, in alphabetical order."""
    return sorted({*bundled, *_installed(group)})


def find(group: str, name: str, bundled: Mapping[str, str], noun: str) -> Any:
    """Import and return what goes by this name. `noun` says what it is, in an error."""
    if name in bundled:
        return resolve_name(bundled[name])
    installed = _installed(group)
    if name in installed:
        return installed[name].load()
    hint = did_you_mean(name, names(group, bundled))
    # Anything but a plain name may be a URL in the wrong place, which is a secret.
    shown = repr(name) if re.fullmatch(r"[\w.-]*", name) else "that"
    raise UsageError(f"{noun}: there is none called {shown}{hint}")


def _installed(group: str) -> dict[str, Any]:
    # Slow to import, and not needed for a bundled name.
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=group)}
