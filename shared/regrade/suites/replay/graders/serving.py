"""A grader that is a server, which a command starts."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from regrade.errors import TargetError
from regrade.host.children import NoAnswerError
from regrade.host.processes import PYTHON
from regrade.suites.replay.graders.inside.relay import STOP_SECONDS
from regrade.suites.replay.graders.launching import START_SECONDS, Launcher

# Room for a compiler. Once the server answers, its memory is its own affair.
BUILD_MEMORY_MB = 16_384


@asynccontextmanager
async def serve(launcher: Launcher, plan: dict[str, Any]) -> AsyncIterator[str]:
    """Give the server's URL, for as long as the block lasts. `plan` is for `inside.relay`."""
    with launcher.scratch() as scratch:
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            port, number = listener.getsockname()[1], listener.fileno()
            relay = launcher.start(PYTHON, "relay", [number])
        try:
            message = {**plan, "scratch": str(scratch), "listener": number}
            try:
                fault = (await relay.exchange(message, START_SECONDS, BUILD_MEMORY_MB)).get("fault")
            except NoAnswerError as error:
                fault = f"it {error} on $PORT"
            if fault:
                raise TargetError("Grader Crash", fault, cause=fault)
            yield f"http://127.0.0.1:{port}"
        finally:
            # Ending a sandbox ends everything in it.
            await asyncio.to_thread(relay.close, 0 if launcher.sandboxed else STOP_SECONDS + 3)
