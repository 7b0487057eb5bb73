"""A read-only, time-limited connection to PostgreSQL, configured from the environment."""

import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pg8000
from sqlalchemy import URL, Connection, NullPool, create_engine, event, exc, make_url, text

from regrade.errors import RegradeError, UsageError

CONNECT_SECONDS = 5.0
LOGIN_SECONDS = 15.0
STATEMENT_SECONDS = 300.0
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# SQLSTATE classes that no retry mends: login, unknown database, bad SQL, and a refused write.
_BAD_SETTINGS = ("28", "3D", "42", "25", "0A")


def database_url(env: Mapping[str, str]) -> URL:
    if address := env.get("DATABASE_URL", "").strip():
        try:
            url = make_url(address)
        except (exc.ArgumentError, ValueError):
            url = None
        # An unescaped @ would put the password's tail in the host name, and so in messages.
        if url is None or not url.drivername.startswith("postgres") or "@" in (url.host or ""):
            raise UsageError(
                "DATABASE_URL: expected postgresql://USER:PASSWORD@HOST:PORT/NAME,"
                " with special characters percent-encoded"
            )
        return url.set(drivername="postgresql+pg8000")
    if missing := [name for name in ("DB_HOST", "DB_NAME", "DB_USER") if not env.get(name)]:
        raise UsageError(
            f"No history to replay: set {', '.join(missing)}; or set DATABASE_URL;"
            " or give --from_file."
        )
    port = env.get("DB_PORT", "").strip() or "5432"
    if not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"DB_PORT: expected a port number, got {port!r}")
    return URL.create(
        "postgresql+pg8000",
        env["DB_USER"],
        env.get("DB_PASSWORD") or None,
        env["DB_HOST"].strip(),
        int(port),
        env["DB_NAME"],
    )


@contextmanager
def snapshot(env: Mapping[str, str]) -> Iterator[Connection]:
    """One read-only transaction. The connection closes with it."""
    url = database_url(env)
    seconds = _statement_seconds(env)
    tls = _tls(url, env)
    host = str(url.query.get("host") or url.host or "localhost")
    port = url.port or 5432
    engine = create_engine(url.set(query={}), poolclass=NullPool, hide_parameters=True)

    @event.listens_for(engine, "do_connect")
    def open_socket(dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> Any:
        options.update(host=host, application_name="regrade", ssl_context=tls)
        if host.startswith("/"):
            options.update(unix_sock=f"{host}/.s.PGSQL.{port}", timeout=seconds + CONNECT_SECONDS)
            return pg8000.Connection(**options)
        # pg8000 has one timeout for connecting and for reading; only reading may take long.
        sock = socket.create_connection((host, port), CONNECT_SECONDS)
        sock.settimeout(LOGIN_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            opened = pg8000.Connection(sock=sock, **options)
        except BaseException:
            sock.close()
            raise
        # With TLS this is no longer `sock`.
        opened._usock.settimeout(seconds + CONNECT_SECONDS)
        return opened

    try:
        with engine.connect() as connection:
            connection.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"))
            connection.execute(
                text("""
                SELECT set_config('statement_timeout', :ms, true),
                       set_config('idle_in_transaction_session_timeout', :ms, true),
                       set_config('work_mem', '64MB', true), set_config('jit', 'off', true),
                       set_config('cursor_tuple_fraction', '1', true),
                       set_config('TimeZone', 'UTC', true)"""),
                {"ms": str(max(1, round(seconds * 1000)))},
            )
            yield connection
    except (exc.SQLAlchemyError, OSError) as error:
        raise _explained(error, host) from None


def _explained(error: Exception, host: str) -> RegradeError:
    cause = getattr(error, "orig", None) or error
    fields = cause.args[0] if cause.args and isinstance(cause.args[0], dict) else {"M": cause}
    state = str(fields.get("C", ""))
    hint = "; DB_STATEMENT_TIMEOUT sets the limit, in seconds" if state == "57014" else ""
    kind = UsageError if state.startswith(_BAD_SETTINGS) else RegradeError
    return kind(f"Cannot read the database at {host}: {fields['M']}{hint}.")


def _statement_seconds(env: Mapping[str, str]) -> float:
    given = env.get("DB_STATEMENT_TIMEOUT", "").strip()
    try:
        seconds = float(given or STATEMENT_SECONDS)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= 86_400:
        raise UsageError(f"DB_STATEMENT_TIMEOUT: expected seconds above 0, got {given!r}")
    return seconds


def _tls(url: URL, env: Mapping[str, str]) -> ssl.SSLContext | bool | None:
    """libpq's modes, in pg8000's terms: False is off, and None is on if the server offers it."""

    def setting(name: str) -> str | None:
        found = url.query.get(name) or env.get(f"DB_{name.upper()}") or env.get(f"PG{name.upper()}")
        return str(found) if found else None

    root, certificate = setting("sslrootcert"), setting("sslcert")
    mode = setting("sslmode") or ("verify-full" if root else "require" if certificate else "prefer")
    if mode not in _SSL_MODES:
        raise UsageError(f"sslmode: expected one of {', '.join(_SSL_MODES)}, got {mode!r}")
    if mode == "disable":
        return False
    if mode in ("allow", "prefer") and not certificate:
        return None
    try:
        context = ssl.create_default_context(cafile=None if root == "system" else root)
        if certificate:
            context.load_cert_chain(certificate, setting("sslkey"))
    except OSError as error:
        raise UsageError(f"Cannot load the database's TLS certificates: {error}") from None
    context.check_hostname = mode == "verify-full"
    if not mode.startswith("verify") and not root:
        context.verify_mode = ssl.CERT_NONE
    return context
