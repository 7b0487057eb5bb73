"""A read-only, time-limited connection to PostgreSQL, configured from the environment."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pg8000
from sqlalchemy import Connection, NullPool, create_engine, event, exc, text

from regrade.errors import RegradeError, UsageError
from regrade.suites.replay.sources.address import database_address

CONNECT_SECONDS = 5.0
LOGIN_SECONDS = 15.0
STATEMENT_SECONDS = 300.0
ROWS_PER_FETCH = 5000
# SQLSTATE classes that no retry mends: login, unknown database, bad SQL, and a refused write.
_BAD_SETTINGS = ("28", "3D", "42", "25", "0A")


@contextmanager
def snapshot(env: Mapping[str, str]) -> Iterator[Connection]:
    """One read-only transaction. The connection closes with it."""
    address = database_address(env)
    seconds = _statement_seconds(env)
    host, port = str(address.url.host), address.url.port
    engine = create_engine(address.url, poolclass=NullPool, hide_parameters=True)

    @event.listens_for(engine, "do_connect")
    def open_socket(dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> Any:
        options.update(ssl_context=address.tls, startup_params=address.startup)
        options.update(application_name=address.application_name)
        if host.startswith("/"):
            options.update(unix_sock=f"{host}/.s.PGSQL.{port}", timeout=seconds + CONNECT_SECONDS)
            return pg8000.Connection(**options)
        # pg8000 has one timeout for connecting and for reading; only reading may take long.
        sock = socket.create_connection((host, port), address.connect_seconds or CONNECT_SECONDS)
        sock.settimeout(address.connect_seconds or LOGIN_SECONDS)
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
    except (exc.SQLAlchemyError, OSError, UnicodeError) as error:
        raise _explained(error, host) from None


def fetch_history(connection: Connection) -> Iterator[Any]:
    """The rows of the open cursor called `history`, which is then closed."""
    while rows := connection.execute(text(f"FETCH {ROWS_PER_FETCH} FROM history")).all():
        yield from rows
    connection.execute(text("CLOSE history"))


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
