"""The least that an aiohttp client can do: post ready-made bodies from a fixed pool of workers."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp


async def post_all(bodies, url, concurrency):
    async def worker(session):
        for body in bodies:
            async with session.post(url, data=body) as response:
                json.loads(await response.read())

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(worker(session) for _ in range(concurrency)))


if __name__ == "__main__":
    path, url, concurrency = sys.argv[1:]
    with Path(path).open("rb") as lines:
        asyncio.run(post_all(lines, url, int(concurrency)))
    print("{}")
