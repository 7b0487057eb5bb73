"""A grader that follows history.sql's rule and costs as little CPU as Python allows.

It shares the machine with the client under test, so it speaks just enough HTTP by hand.
"""

import argparse
import asyncio
import json
import zlib

import msgspec

from tests.support.graders import history_rule, reply_of


class Behaviour:
    def __init__(self, options):
        self.options = options
        self.latencies = json.loads(options.latencies)
        self.rule = _opposite if options.wrong else history_rule
        self.workers = asyncio.Semaphore(options.capacity) if options.capacity else None
        self.in_flight = 0

    def latency(self, body):
        return self.latencies[zlib.crc32(body) % len(self.latencies)] / 1000

    async def answer_within_capacity(self, body, send):
        overload = self.options.overload
        if overload == "refuse" and self.workers.locked():
            send(429, {})
            return
        self.in_flight += 1
        async with self.workers:
            excess = max(1, self.in_flight / self.options.capacity) if overload == "thrash" else 1
            await asyncio.sleep(self.latency(body) * excess)
        self.in_flight -= 1
        send(*reply_of(self.rule, msgspec.json.decode(body)))


def _opposite(response, answer, params):
    if isinstance(response, str) and response.endswith("("):
        return True, ""
    return not history_rule(response, answer, params)[0], "Changed."


class Connection(asyncio.Protocol):
    def __init__(self, behaviour, stats):
        self.behaviour, self.stats, self.buffer = behaviour, stats, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.buffer += data
        head, gap, body = self.buffer.partition(b"\r\n\r\n")
        if not gap:
            return
        if head.startswith(b"GET"):
            self.send(200, self.stats)
            self.stats.update(requests=0, seconds=0.0, first=None)
        elif len(body) < int(head.lower().split(b"content-length:")[1].split(b"\r")[0]):
            return
        else:
            self.grade(body)
        self.buffer = b""

    def grade(self, body):
        behaviour, loop = self.behaviour, asyncio.get_running_loop()
        latency = behaviour.latency(body)
        self.stats["requests"] += 1
        self.stats["seconds"] += latency
        self.stats["first"] = self.stats["first"] or loop.time()
        if behaviour.workers:
            self.task = loop.create_task(behaviour.answer_within_capacity(body, self.send))
            return
        due = loop.time() + latency
        reply = reply_of(behaviour.rule, msgspec.json.decode(body))
        if latency:
            loop.call_at(due, self.send, *reply)
        else:
            self.send(*reply)

    def send(self, status, value):
        body = msgspec.json.encode(value)
        head = b"HTTP/1.1 %d X\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        self.transport.write(head % (status, len(body)) + body)


async def serve(options):
    behaviour, stats = Behaviour(options), {"requests": 0, "seconds": 0.0, "first": None}
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(behaviour, stats), "127.0.0.1", 0, backlog=1024
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--latencies", default="[0]", help="milliseconds; each request draws one")
    parser.add_argument("--wrong", action="store_true", help="change every verdict")
    parser.add_argument("--capacity", type=int)
    parser.add_argument("--overload", choices=("queue", "refuse", "thrash"), default="queue")
    asyncio.run(serve(parser.parse_args()))
