"""A proxy and a private certificate authority, on loopback."""

import base64
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

HOST = "grader.test"


def pipe(first, second):
    with suppress(OSError):
        while True:
            for source in select.select([first, second], [], [])[0]:
                data = source.recv(1 << 16)
                if not data:
                    return
                (second if source is first else first).sendall(data)


@contextmanager
def listening(handle):
    """Calls `handle` with each connection, in a thread. Yields the port."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda sock, *_: handle(sock)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Proxy:
    """Takes every host for 127.0.0.1. Its refusal echoes the request, as Squid's does."""

    def __init__(self, login):
        self.login, self.heads, self.address = login, [], ""

    def handle(self, client):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            byte = client.recv(1)
            if not byte:
                return
            head += byte
        self.heads.append(head.decode())
        method, target, _ = head.decode().split(" ", 2)
        if self.login and base64.b64encode(self.login.encode()) not in head:
            echo = b"".join(line for line in head.splitlines() if line.startswith(b"Proxy-"))
            client.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: %d\r\n\r\n%s" % (len(echo), echo))
            client.shutdown(socket.SHUT_WR)
            while client.recv(1 << 16):
                pass
            return
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        with socket.create_connection(("127.0.0.1", port)) as server:
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(head)
            pipe(client, server)


@contextmanager
def proxy_server(login=None):
    proxy = Proxy(login)
    with listening(proxy.handle) as port:
        proxy.address = f"127.0.0.1:{port}"
        yield proxy


def make_authority(folder):
    """ca.pem, and a server's certificate from it. Neither has key identifiers."""
    bare = "subjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
    (folder / "openssl.cnf").write_text(
        f"[req]\n[ca]\n{bare}basicConstraints=CA:TRUE\n"
        f"[server]\n{bare}subjectAltName=DNS:{HOST},IP:127.0.0.1\n"
    )
    new = "openssl req -x509 -config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
    for name, signer in (("ca", ""), ("server", "-CA ca.pem -CAkey ca.key")):
        own = f"-subj /CN={name} -extensions {name} -keyout {name}.key -out {name}.pem {signer}"
        subprocess.run(f"{new} {own}".split(), cwd=folder, check=True, capture_output=True)


@contextmanager
def behind_tls(url, folder):
    """Ends TLS before a plain server. Yields the port."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")

    def handle(client):
        with (
            suppress(OSError),
            context.wrap_socket(client, server_side=True) as secure,
            socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server,
        ):
            pipe(secure, server)

    with listening(handle) as port:
        yield port
