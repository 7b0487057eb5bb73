"""Proxies, private authorities and long headers."""

import base64
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
from aiohttp import web

from regrade.engine.network import proxy_for
from tests.replay.conftest import distinct, submission
from tests.support.postgres import closed_port
from tests.wires.network import HOST, behind_tls, make_authority, proxy_server

LOGIN, ESCAPED = "ada:s3cret@word/1", "ada:s3cret%40word%2F1"


@pytest.fixture(autouse=True)
def every_name_is_loopback(monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authority")
    make_authority(folder)
    return folder


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def urls(grader, authority, stack, monkeypatch):
    """The grader's address by name, in each scheme."""
    monkeypatch.setenv("SSL_CERT_FILE", str(authority / "ca.pem"))
    port = stack.enter_context(behind_tls(grader.url, authority))
    return {"http": grader.url.replace("127.0.0.1", HOST), "https": f"https://{HOST}:{port}"}


@pytest.fixture
def proxy(stack):
    return stack.enter_context(proxy_server(LOGIN))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_requests_go_through_the_proxy_unless_no_proxy_names_the_host(
    replay, grader, urls, proxy, monkeypatch, scheme
):
    monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://{ESCAPED}@{proxy.address}")
    assert replay(distinct(20), "--endpoint", urls[scheme]).code == 0
    assert 0 < len(proxy.heads) < 20, "connections are kept open"
    assert not any("Authorization" in each.headers for each in grader.requests)
    proxy.heads.clear()
    monkeypatch.setenv("NO_PROXY", "example.org, .test")
    assert (replay(distinct(2), "--endpoint", urls[scheme]).code, proxy.heads) == (0, [])


def test_a_proxy_may_itself_speak_tls(replay, urls, proxy, authority, stack, monkeypatch):
    port = stack.enter_context(behind_tls(f"http://{proxy.address}", authority))
    monkeypatch.setenv("HTTPS_PROXY", f"https://{ESCAPED}@127.0.0.1:{port}")
    assert (replay([submission()], "--endpoint", urls["https"]).code, len(proxy.heads)) == (0, 1)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refused_password_is_told_and_kept_nowhere(
    replay, grader, urls, proxy, monkeypatch, scheme
):
    monkeypatch.setenv(f"{scheme}_proxy", f"ada:outdated-word@{proxy.address}")
    done = replay([submission()], "--endpoint", urls[scheme])
    assert (done.code, "407" in done.out, grader.bodies) == (3, True, [])
    kept = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    for secret in (b"outdated-word", base64.b64encode(b"ada:outdated-word")[:20]):
        assert secret not in kept + (done.out + done.err).encode()


def test_a_proxy_that_is_down_is_named_at_once(replay, grader, urls, monkeypatch):
    address = f"127.0.0.1:{closed_port()}"
    monkeypatch.setenv("HTTP_PROXY", f"http://{ESCAPED}@{address}")
    done = replay([submission()], "--endpoint", urls["http"])
    assert (done.code, grader.bodies) == (3, [])
    assert f"through the proxy http://{address}" in done.report["reason"]


@pytest.mark.parametrize("value", ["socks5://127.0.0.1:9", "http://ada:12/s3cret@127.0.0.1:9"])
def test_an_unusable_proxy_is_refused_without_being_shown(replay, urls, monkeypatch, value):
    monkeypatch.setenv("HTTP_PROXY", value)
    done = replay([submission()], "--endpoint", urls["http"])
    assert (done.code, "HTTP_PROXY: expected" in done.err, "s3cret" in done.err) == (2, True, False)


@pytest.mark.parametrize(
    ("url", "no_proxy", "proxied"),
    [
        ("http://127.0.0.1:8/", "", False),
        ("http://localhost/", "", False),
        ("https://a.test/", "", False),
        ("http://a.test/", "*", False),
        ("http://b.a.test/", "A.test", False),
        ("http://ba.test/", "a.test", True),
        ("http://a.test:81/", "a.test:81", False),
        ("http://a.test/", "a.test:81", True),
        ("http://192.0.2.7/", "a.test, 192.0.2.0/24", False),
        ("http://192.0.2.7/", "192.0.2.128/25", True),
    ],
)
def test_which_addresses_are_proxied(monkeypatch, url, no_proxy, proxied):
    monkeypatch.setenv("HTTP_PROXY", "127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == ("http://127.0.0.1:9" if proxied else None)


def test_netrc_adds_no_login(replay, urls, stack, monkeypatch):
    proxy = stack.enter_context(proxy_server())
    Path("netrc").write_text("default login ada password s3cret\n")
    monkeypatch.setenv("NETRC", "netrc")
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    assert replay([submission()], "--endpoint", urls["http"]).code == 0
    assert ["Authorization" in head for head in proxy.heads] == [False]


def test_a_private_authority_is_trusted_only_once_it_is_named(replay, urls, monkeypatch):
    assert replay([submission()], "--endpoint", urls["https"]).code == 0
    other_name = urls["https"].replace(HOST, "other.test")
    assert replay([submission()], "--endpoint", other_name).code == 3
    monkeypatch.delenv("SSL_CERT_FILE")
    refused = replay([submission()], "--endpoint", urls["https"])
    assert (refused.code, "SSL_CERT_FILE" in refused.report["reason"]) == (3, True)


@pytest.mark.parametrize(("size", "code"), [(9_000, 0), (90_000, 0), (900_000, 3)])
def test_a_reply_may_have_a_long_header(replay, grader, size, code):
    body = {"result": {"is_correct": True}}
    grader.answer = lambda _: web.json_response(body, headers={"Set-Cookie": "a" * size})
    assert replay([submission()]).code == code
