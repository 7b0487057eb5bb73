"""Finds what the sandbox withheld from a repository whose tests failed.

A student can stage any of this, so an obstacle only ever holds a score back. Reaching for what is
private is no obstacle: nobody should be advised to show it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from regrade.host import network
from regrade.host.sandbox import Sandbox
from regrade.inputs.paths import absolute
from regrade.suites.classroom.project import Project, small_text
from regrade.suites.classroom.running.copying import Listing

MOUNT_IT = "add it to mounts under [Sandbox] in config.toml"
SHUT_OFF = "which the sandbox shuts off; see network under [Sandbox]"
MAX_CLUES = 50

_NO_PROGRAM = re.compile(
    r"(?:^|: )([\w/.+-]{1,200}): (?:(?:command )?not found|No such file)"
    r"|No such file or directory: '([\w.+-]{1,200})'"
    r'|exec: "([\w.+-]{1,200})"|Cannot run program "([\w.+-]{1,200})"',
    re.M,
)
_NO_FILE = re.compile(r"no such file|not found|not exist|enoent|(?:cannot|can't|not) open", re.I)
_PATH = re.compile(r"(?<![\w/.+-])/[\w/.+-]{1,300}")
_NO_LIBRARY = {
    "PYTHONPATH": re.compile(r"No module named '(\w{1,200})"),
    "NODE_PATH": re.compile(r"Cannot find module '([\w-]{1,200})"),
    "LD_LIBRARY_PATH": re.compile(r"\s([\w.+-]{1,200}): cannot open shared object"),
}
# Go and Cargo are told to stay offline, so the kernel sees no attempt.
_OFFLINE = re.compile(
    r"disabled by GOPROXY=off|go: download go1|offline mode.{0,9}--offline|--offline was specified"
)
_PORT = re.compile(rb"(?:localhost|127\.0\.0\.1|port)\W{1,4}(\d{1,3})\b|\b(\d{4,5})\b", re.I)
_PLAIN_HTTP = re.compile(rb"http://(localhost|127\.0\.0\.1)(?![:\w.])")


class Obstacles:
    def __init__(
        self, sandbox: Sandbox, project: Project, class_folder: Path, private: Iterable[Path]
    ) -> None:
        self._sandbox, self._project = sandbox, project
        self._class_folder = class_folder.resolve()
        self._private = [path.resolve() for path in private]

    def in_output(self, output: str, fetch_problem: str) -> str:
        """Say what a command's output shows to have been withheld, if anything."""
        read_only = "read-only file system" in output.lower()
        # Go fails to make room in its cache before it says that it is offline.
        unsaid = read_only or not self._project.options.capture_stderr
        if _OFFLINE.search(output) or (fetch_problem and unsaid):
            why = fetch_problem or "See fetch and network under [Sandbox]."
            return f"It needs a package that was not fetched. {why}"
        for path in self._missed_files(output):
            if self._is_withheld(path):
                return f"It needs {path}, which the sandbox does not show; {MOUNT_IT}."
        for variable, missing in _NO_LIBRARY.items():
            for name in missing.findall(output)[:MAX_CLUES]:
                if library := self._withheld_library(variable, name):
                    return f"It needs {library}; {MOUNT_IT}, and {variable} to env."
        if read_only:
            return "It writes outside its own folder, where all is read-only in the sandbox."
        return ""

    def on_network(self, misses: network.Misses, outputs: list[str], listing: Listing) -> str:
        """Say what the kernel's counts show to have been out of reach, if anything."""
        if misses.unrouted or misses.unanswered:
            return f"It tried to reach the network, {SHUT_OFF}."
        if not misses.refused:
            return ""
        # A student's own server that did not start refuses connections too.
        listening = network.listening_ports()
        for text in self._texts(outputs, listing):
            if ports := listening & _ports_named(text):
                return f"It seems to need this machine's server on port {min(ports)}, {SHUT_OFF}."
        return ""

    def _missed_files(self, output: str) -> Iterator[Path]:
        for found in islice(_NO_PROGRAM.finditer(output), MAX_CLUES):
            if path := self._sandbox.withheld(found[found.lastindex or 0]):
                yield path
        complaints = "\n".join(filter(_NO_FILE.search, output.split("\n")))
        for name in list(dict.fromkeys(_PATH.findall(complaints)))[:MAX_CLUES]:
            yield absolute(name.rstrip("."))

    def _is_withheld(self, path: Path) -> bool:
        if not os.path.exists(path) or self._sandbox.has(path):  # noqa: PTH110
            return False
        real = path.resolve()
        if any(real.is_relative_to(private) for private in self._private):
            return False
        # The class folder may be the home folder, with tools in it beside the repositories.
        return not str(real).startswith(str(self._class_folder / self._project.name))

    def _withheld_library(self, variable: str, name: str) -> Path | None:
        folders = map(Path, os.environ.get(variable, "").split(os.pathsep))
        for folder in filter(Path.is_absolute, folders):
            for path in (folder / name, folder / f"{name}.py", folder / f"{name}.js"):
                usable = variable in self._sandbox.env and self._sandbox.has(path)
                if os.path.exists(path) and not usable:  # noqa: PTH110
                    return path
        return None

    def _texts(self, outputs: list[str], listing: Listing) -> Iterator[bytes]:
        """Yield whatever may name a port: what was run, what it printed, and its sources."""
        for test in self._project.tests:
            yield " ".join(test.input).encode()
        yield from (output.encode() for output in outputs)
        for path in (*self._project.files(), *(listing.root / name for name in listing.files())):
            yield small_text(path)


def _ports_named(text: bytes) -> set[int]:
    """List the numbers that may be ports. A small one counts only after a word that says so."""
    ports = {int(small or large) for small, large in _PORT.findall(text)}
    if _PLAIN_HTTP.search(text):
        ports.add(80)
    return ports
