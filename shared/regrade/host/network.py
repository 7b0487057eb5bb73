"""What the kernel knows of failed attempts to reach the network, and of this machine's servers."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_LISTENING = "0A"


class Misses(NamedTuple):
    """How many attempts to reach something have failed in one network namespace."""

    unrouted: int = 0
    """For an address beyond the loopback."""
    unanswered: int = 0
    """Datagrams to a port with no listener, as every look-up of a name is."""
    refused: int = 0
    """Connections to a port with no listener."""


def misses(pid: int) -> Misses:
    """Count the misses in a process's network namespace."""
    counts: dict[str, str] = {}
    with suppress(OSError):
        lines = [line.split() for line in Path(f"/proc/{pid}/net/snmp").read_text().splitlines()]
        for (protocol, *names), (_, *values) in zip(lines[::2], lines[1::2], strict=True):
            counts.update(zip((protocol + name for name in names), values, strict=True))
        words = Path(f"/proc/{pid}/net/snmp6").read_text().split()
        counts.update(zip(words[::2], words[1::2], strict=True))

    def total(*names: str) -> int:
        return sum(int(counts.get(name, 0)) for name in names)

    return Misses(
        unrouted=total("Ip:OutNoRoutes", "Ip6OutNoRoutes"),
        unanswered=total("Udp:NoPorts", "Udp6NoPorts"),
        refused=total("Tcp:AttemptFails"),
    )


def listening_ports() -> set[int]:
    """List the TCP ports on which this machine has a server."""
    ports = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError):
            for line in Path(table).read_text().splitlines()[1:]:
                _, address, _, state, *_ = line.split()
                if state == _LISTENING:
                    ports.add(int(address.rpartition(":")[2], 16))
    return ports
