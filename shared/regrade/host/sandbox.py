"""Runs untrusted code under bubblewrap, out of reach of the user's files and secrets."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from regrade.errors import UsageError
from regrade.host.mounts import Mounts, system_files, toolchain_files
from regrade.host.processes import MEGABYTE, PYTHON, Session, open_session

ISOLATION = (
    "--unshare-all",
    "--unshare-user",
    "--disable-userns",
    "--cap-drop",
    "ALL",
    "--die-with-parent",
    "--new-session",
    "--hostname",
    "localhost",
)
LOCALE = ("LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "TZ")


class Sandbox:
    """What the code may see and do. Each process that is started gets a sandbox of its own.

    It can read the system, the toolchains and `show`, except for `hide`. It can write only in /tmp,
    /dev/shm, the home folder and its working folder, which start empty and hold `disk_mb` each,
    and in the folders of `write`. Of our environment it gets the locale and `variables`.
    """

    def __init__(
        self,
        *,
        show: Iterable[Path] = (),
        write: Iterable[Path] = (),
        hide: Iterable[Path] = (),
        variables: Iterable[str] = (),
        network: bool = False,
        disk_mb: int = 1024,
    ) -> None:
        self._network = network
        self._disk_mb = disk_mb
        self._bwrap = shutil.which("bwrap") or "bwrap"
        self.mounts = Mounts([*system_files(network), *toolchain_files(), *show], hide)
        self._mount_arguments = list(self.mounts.arguments())
        for folder in write:
            self._mount_arguments += ["--bind", str(folder), str(folder)]
        self.homes = home_folders()
        path = [each for each in os.get_exec_path() if self.mounts.shows(Path(each))]
        self.env = {"PATH": os.pathsep.join(path), "HOME": str(Path.home())}
        if not network:
            self.env |= {"GOPROXY": "off", "CARGO_NET_OFFLINE": "true"}
        self.env |= {name: os.environ[name] for name in (*LOCALE, *variables) if name in os.environ}

    def check(self, code: str) -> None:
        """Refuse unless a sandbox can be made here. `code` names what was to run in it."""
        command = [*self.prefix("/check"), str(PYTHON), "-I", "-S", "-c", ""]
        try:
            subprocess.run(command, capture_output=True, env=self.env, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            why = getattr(error, "stderr", b"bwrap is not installed").decode(errors="replace")
            raise UsageError(
                f"There is no sandbox here ({why.strip()[:300]}). Install bubblewrap 0.8 or later"
                f" on Linux, or add --no_sandbox to run {code} with all your own rights."
            ) from None

    def prefix(self, folder: str | Path, *, first_process: bool = False) -> list[str]:
        """Give the words to put before a command, so that it runs in a sandbox, in `folder`.

        Start the command with `env=sandbox.env`: bubblewrap passes on whatever it is given. It
        ends when the thread that started it does. A `folder` that is shown stays read-only.
        A `first_process` must reap orphans itself, and gets only the signals that it handles.
        """
        command = [self._bwrap, *ISOLATION]
        if first_process:
            command.append("--as-pid-1")
        if self._network:
            command.append("--share-net")
        command += ["--proc", "/proc", "--dev", "/dev"]
        for writable in ("/tmp", "/dev/shm", *map(str, self.homes), str(folder)):
            command += ["--size", str(self._disk_mb * MEGABYTE), "--tmpfs", writable]
        command += [*self._mount_arguments, "--remount-ro", "/dev", "--remount-ro", "/"]
        return [*command, "--chdir", str(folder), "--"]

    def session(self, folder: str | Path, memory_mb: int) -> AbstractAsyncContextManager[Session]:
        """Open one sandbox for a series of commands, which run in `folder`."""
        return open_session(self.prefix(folder, first_process=True), Path("/"), self.env, memory_mb)

    def has(self, path: Path) -> bool:
        """Say whether a path of this machine is also there inside, if only as an empty folder."""
        if self.mounts.shows(path) or path.parts[1:2] in (("proc",), ("dev",)):
            return True
        made = (Path("/tmp"), *self.homes, *self.mounts.shown)
        return any(each.is_relative_to(path) for each in made)

    def withheld(self, program: str) -> Path | None:
        """Find the hidden file that the user's own shell would run by that name, if any."""
        found = shutil.which(program)
        if not found or not found.startswith("/"):
            return None
        paths = (Path(found), Path(found).resolve())
        return next((path for path in paths if not self.mounts.shows(path)), None)


def home_folders() -> list[Path]:
    """List the home folders, parents first. Java takes the account's, whatever HOME says."""
    homes = {Path.home()}
    with suppress(KeyError):
        account = Path(pwd.getpwuid(os.getuid()).pw_dir)
        if account.is_absolute() and account != account.parent:
            homes.add(account)
    return sorted(homes)
