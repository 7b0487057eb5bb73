import asyncio
import gzip
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from regrade.demo.server import serving
from regrade.engine.http import Http, Response, standard_retry
from regrade.engine.settings import Settings
from regrade.errors import TargetError


def post(url, settings=None, hosts=None, method="POST", **options):
    async def send():
        async with Http(settings or Settings(), allowed_hosts=hosts) as http:
            return await http.request(method, url, b"{}", **options)

    return asyncio.run(send())


@pytest.mark.parametrize("status", [424, 429, 502, 503, 504])
def test_passing_trouble_is_retried(serve, status):
    replies = iter([(status, {}), (status, {}), (200, "fine")])
    assert post(serve(lambda _: next(replies)).url).json() == "fine"


@pytest.mark.parametrize(("status", "attempts"), [(503, 4), (500, 1), (401, 1), (404, 1)])
def test_attempts_are_bounded(serve, status, attempts):
    server = serve(lambda _: (status, {}))
    assert post(server.url).status == status
    assert len(server.bodies) == attempts


def test_retry_after_is_waited_for(serve):
    replies = iter([web.Response(status=429, headers={"Retry-After": "1"}), (200, {})])
    server = serve(lambda _: next(replies))
    assert post(server.url).status == 200
    assert server.times[1] - server.times[0] >= 1


def test_a_wait_past_the_limit_ends_the_attempts(serve):
    server = serve(lambda _: web.Response(status=429, headers={"Retry-After": "86400"}))
    assert (post(server.url).status, len(server.bodies)) == (429, 1)


def test_retry_after_may_be_a_date_or_nonsense():
    def wait(value):
        return standard_retry(Response(503, b"", {"Retry-After": value}, 0)).seconds

    assert wait(formatdate(time.time() + 60, usegmt=True)) == pytest.approx(60, abs=10)
    assert wait(formatdate(0, usegmt=True)) == 0
    assert wait("soon") == wait("") == wait("-5") is None


def test_a_redirect_is_not_followed(serve):
    elsewhere = serve(lambda _: (200, {}))
    server = serve(lambda _: web.Response(status=307, headers={"Location": elsewhere.url}))
    assert (post(server.url).status, elsewhere.bodies) == (307, [])


def test_a_host_off_the_allowlist_gets_nothing(serve):
    server = serve(lambda _: (200, {}))
    with pytest.raises(TargetError, match="allowlist"):
        post(server.url, hosts=["localhost"])
    assert server.bodies == []


async def stalls(request):
    await asyncio.sleep(60)


async def trickles(request):
    reply = web.StreamResponse()
    await reply.prepare(request)
    for _ in range(6000):
        await reply.write(b" ")
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("handler", [stalls, trickles])
def test_each_attempt_has_a_deadline(handler):
    with serving(handler) as url, pytest.raises(TargetError, match=r"within 0\.1 s") as caught:
        post(url, Settings(timeout=0.1, max_retry_attempts=1))
    assert (caught.value.kind, caught.value.details) == (
        "ConnectionError",
        {"retries_attempted": 1},
    )


async def floods(request):
    reply = web.StreamResponse()
    await reply.prepare(request)
    for _ in range(10_000):
        await reply.write(b" " * 100_000)


async def unfolds(request):
    return web.Response(
        body=gzip.compress(b" " * 30_000_000, 1), headers={"Content-Encoding": "gzip"}
    )


@pytest.mark.parametrize("handler", [floods, unfolds])
def test_a_reply_has_a_size_limit(handler):
    with serving(handler) as url, pytest.raises(TargetError, match="10,000,000 bytes"):
        post(url)


@pytest.mark.parametrize(("method", "resend", "arrivals"), [("POST", True, 4), ("PUT", False, 1)])
def test_a_dropped_connection_is_retried_unless_that_could_act_twice(method, resend, arrivals):
    arrived = []

    async def hangs_up(request):
        arrived.append(await request.read())
        request.transport.abort()
        return web.Response()

    with serving(hangs_up) as url, pytest.raises(TargetError) as caught:
        post(f"{url}/private-path", method=method, resend=resend)
    assert len(arrived) == arrivals
    assert "private-path" not in str(caught.value)
