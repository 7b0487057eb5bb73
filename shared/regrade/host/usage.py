"""What a tree of processes is using, and a clock that does not count waiting for a core."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Usage:
    cpu_seconds: float = 0.0
    runnable: int = 0
    """Threads that are on a core or waiting for one."""
    processes: int = 0
    memory_bytes: int = 0


def measure(root: int) -> Usage:
    """Add up what a process and its descendants use.

    Without /proc the tree looks idle, and the clock below keeps ordinary time.
    """
    usage, waiting = Usage(), [str(root)]
    while waiting:
        # Plain strings, because this runs twenty times a second for each sandbox.
        process = f"/proc/{waiting.pop()}"
        with suppress(OSError, IndexError):
            fields = _status(process)
            # Its own time, and that of the children it has waited for.
            usage.cpu_seconds += sum(map(int, fields[11:15])) / _TICKS_A_SECOND
            usage.memory_bytes += int(fields[21]) * _PAGE_BYTES
            usage.processes += 1
            for thread in os.listdir(f"{process}/task"):  # noqa: PTH208
                if _status(f"{process}/task/{thread}")[0] == b"R":
                    usage.runnable += 1
                waiting += _read(f"{process}/task/{thread}/children").decode().split()
    return usage


def _status(folder: str) -> list[bytes]:
    return _read(f"{folder}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
        return stream.read()


def memory_kills() -> str:
    """Read how many processes the kernel has killed because the machine was out of memory."""
    with suppress(OSError):
        return Path("/proc/vmstat").read_text().partition("oom_kill ")[2].partition("\n")[0]
    return ""


class FairClock:
    """How long a program would have been running on an otherwise idle machine."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._last: tuple[float, float] | None = None

    def advance(self, usage: Usage) -> None:
        now = time.monotonic()
        if self._last:
            passed = now - self._last[0]
            if usage.runnable:
                worked = max(0.0, usage.cpu_seconds - self._last[1])
                passed = min(passed, worked / min(usage.runnable, cores()))
            self.seconds += passed
        self._last = now, usage.cpu_seconds
