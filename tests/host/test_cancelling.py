import asyncio
import os
import time
from pathlib import Path

import pytest

from regrade.host.processes import open_session

# Like bubblewrap, it runs the agent as a child, which holds the pipes if the wrapper is killed.
WRAPPER = ["sh", "-c", '"$@"; :', "wrapper"]


@pytest.mark.parametrize("steps", range(1, 6))
def test_ctrl_c_while_a_sandbox_is_starting_does_not_hang(steps):
    async def grade():
        async with open_session(WRAPPER, Path(), os.environ, 100):
            await asyncio.sleep(60)

    async def interrupt():
        task = asyncio.create_task(grade())
        for _ in range(steps):
            await asyncio.sleep(0)
        time.sleep(0.05)
        task.cancel()
        await asyncio.wait([task], timeout=20)
        return task.cancelled()

    assert asyncio.run(interrupt())
