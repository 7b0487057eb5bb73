"""The servers that a suite talks to, and where the user names each one and its secrets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from regrade.engine.access import Endpoint, parse_headers
from regrade.errors import UsageError


@dataclass(frozen=True)
class Role:
    """One server's part in a run. Its headers go to no other role's server."""

    name: str
    flag: str
    help: str
    variable: str = ""
    """Gives the URL where the flag does not."""
    header_flag: str = "header"
    header_variable: str = ""
    """Holds more headers, one a line."""
    aliases: tuple[str, ...] = ()
    """Other spellings of the flag."""
    spec_setting: str = ""
    """A setting that names the same thing in other ways. A URL given there belongs here."""

    @property
    def keywords(self) -> tuple[str, ...]:
        """Every keyword that belongs to this role. Headers may be lines, or a dict."""
        return (self.flag, *self.aliases, self.header_flag, f"{self.header_flag}s")

    def read(self, flags: Mapping[str, Any], variables: Mapping[str, str]) -> Endpoint | None:
        """The endpoint that the flags or this role's variables give, if they give one."""
        urls = [flags[name] for name in (self.flag, *self.aliases) if name in flags]
        if not all(isinstance(url, str) for url in urls):
            raise UsageError(f"{self.flag}: expected a URL as text")
        url = urls[0] if urls else variables.get(self.variable, "")
        given = [*_lines(flags.get(self.header_flag)), *_lines(flags.get(f"{self.header_flag}s"))]
        if not url.strip() and not given:
            return None
        from_variable = variables.get(self.header_variable, "").splitlines()
        return Endpoint(url.strip(), parse_headers([*from_variable, *given]))


TARGET = Role(
    "target",
    "endpoint",
    "what to test",
    variable="REGRADE_ENDPOINT",
    header_variable="REGRADE_HEADERS",
)


class DeclaredAccess(dict[str, Endpoint]):
    """Access as a suite sees it: asking for a role that was not given names the missing flag."""

    def __init__(self, access: Mapping[str, Endpoint], roles: tuple[Role, ...]) -> None:
        super().__init__(access)
        self._roles = roles

    def __missing__(self, name: str) -> Endpoint:
        for role in self._roles:
            if role.name == name:
                variable = f" or {role.variable}" if role.variable else ""
                raise UsageError(f"{role.flag}: give the URL with --{role.flag}{variable}")
        raise KeyError(name)


def _lines(headers: Any) -> list[str]:
    if headers is None:
        return []
    if isinstance(headers, str):
        return [headers]
    if isinstance(headers, Mapping):
        return [f"{name}: {value}" for name, value in headers.items()]
    if not isinstance(headers, Iterable):
        raise UsageError("header: expected 'Name: value' on one line")
    return [str(line) for line in headers]
