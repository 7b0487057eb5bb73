"""Starts one of the programs of `inside`, in a sandbox unless the user has turned that off."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from regrade.errors import UsageError
from regrade.host.children import Child
from regrade.host.environments import Interpreter
from regrade.host.mounts import interpreter_files
from regrade.host.sandbox import LOCALE, Sandbox
from regrade.suites.replay.graders.settings import GraderSettings

INSIDE = Path(__file__).resolve().with_name("inside")
START_SECONDS = 300
_FIXED = {
    # Otherwise the order of a set differs between processes, and with it some feedback.
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    # There is already a process for each core.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_BOOTSTRAP = """
import sys
del sys.path[0]
package = sys.modules["_regrade"] = type(sys)("_regrade")
package.__path__ = [sys.argv.pop(1)]
__import__("_regrade." + sys.argv.pop(1), fromlist=["main"]).main()
"""


class Launcher:
    def __init__(
        self, settings: GraderSettings, code: Path, interpreter: Interpreter | None
    ) -> None:
        self.sandboxed = not settings.no_sandbox
        self._prefix: list[str] = []
        names = ("PATH", "HOME", *LOCALE, *settings.grader_variable)
        env = {name: os.environ[name] for name in names if name in os.environ}
        if self.sandboxed:
            show, hide = [INSIDE, code], []
            if interpreter:
                show += [*interpreter_files(interpreter.program), *interpreter.packages]
                hide = [folder / ".env" for folder in interpreter.packages]
            sandbox = Sandbox(
                show=show,
                hide=hide,
                variables=settings.grader_variable,
                network=settings.grader_network,
            )
            self._prefix, env = sandbox.prefix("/tmp"), sandbox.env
        if interpreter:
            env["PATH"] = f"{interpreter.program.parent}{os.pathsep}{env.get('PATH', os.defpath)}"
        self._env = _FIXED | env

    def start(self, python: Path, program: str, pass_fds: Sequence[int] = ()) -> Child:
        """Run the `main` of one of `inside`'s modules."""
        command = [*self._prefix, str(python), "-c", _BOOTSTRAP, str(INSIDE), program]
        return Child(command, self._env, pass_fds)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Give a folder in which the started program may write."""
        if self.sandboxed:
            yield Path("/tmp")
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            yield Path(folder).resolve()


def check_machine(settings: GraderSettings) -> None:
    """Refuse unless the grader can be given what the settings promise."""
    for name in settings.grader_variable:
        if name not in os.environ:
            raise UsageError(f"grader_variable: ${name} is not set")
    if not settings.no_sandbox:
        Sandbox().check("the grader")
