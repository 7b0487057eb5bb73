"""Copies a repository to where it is tested, without anything left over from an earlier run."""

import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from regrade.host.agent import STALE_NS
from regrade.host.processes import MEGABYTE, Session
from regrade.suites.classroom.project import Project
from regrade.suites.classroom.running.faults import fault

MAX_FILES = 100_000

# ELF, Mach-O, Java classes and archives of objects.
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n")
# The rest of .git may name the instructor, or hold a token in a remote's URL.
_HISTORY = re.compile(r"\.git(/(HEAD|index|packed-refs|shallow|(objects|refs)(/.*)?))?")


class Leftovers(NamedTuple):
    """What an earlier build may have made."""

    omitted: set[str]
    """Compiled programs that tests run. Only a new build can supply them."""
    aged: dict[str, bool]
    """Dated long ago, so that make renews them; and whether each is compiled code."""


class Copier:
    def __init__(self, project: Project, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._builds = project.options.build != "none"
        self._outputs = {project.inside(t.output) for t in project.tests if t.output != "stdout"}
        self._prebuilt = {project.inside(path) for path in project.options.prebuilt}
        programs = [test.input[0] for test in project.tests if "/" in test.input[0]]
        self._programs = {project.inside(path) for path in (project.name, *programs)}

    async def copy(self, source: Path, session: Session, history: bool) -> Leftovers:
        leftovers, room, now = Leftovers(set(), {}), self._max_bytes, time.time_ns()
        for count, (path, found) in enumerate(self._walk(source, history)):
            room -= found.st_size
            if room < 0 or count >= MAX_FILES:
                most = f"{self._max_bytes // MEGABYTE:,} MB or {MAX_FILES:,} files"
                raise fault(f"The repository is over the limit of {most}; see disk_mb.")
            if stat.S_ISDIR(found.st_mode):
                await session.tell("folder", path)
            elif stat.S_ISLNK(found.st_mode):
                await session.tell("link", path, os.readlink(source / path))  # noqa: PTH115
            elif stat.S_ISREG(found.st_mode):
                with (source / path).open("rb") as stream:
                    data, modified = stream.read(MEGABYTE), min(now, found.st_mtime_ns)
                    compiled = data.startswith(_COMPILED) or path.endswith(".jar")
                    if self._builds and path not in self._prebuilt:
                        if compiled and path in self._programs:
                            leftovers.omitted.add(path)
                            continue
                        if compiled or path in self._programs:
                            leftovers.aged[path], modified = compiled, STALE_NS
                    mode = found.st_mode & 0o777 | 0o600
                    await session.tell("append", path, data, mode, modified)
                    while data := stream.read(MEGABYTE):
                        await session.tell("append", path, data, mode, modified)
        return leftovers

    def _walk(self, source: Path, history: bool) -> Iterator[tuple[str, os.stat_result]]:
        """Parents first. Links are never followed."""
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            with os.scandir(source / prefix) as scan:
                entries = list(scan)
            # Cargo and others mark a folder that holds only what they can make again.
            if prefix and self._builds and any(e.name == "CACHEDIR.TAG" for e in entries):
                continue
            for entry in entries:
                path = prefix + entry.name
                private = ".git" in path.split("/") and not (history and _HISTORY.fullmatch(path))
                if private or path in self._outputs:
                    continue
                yield path, entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(path + "/")
