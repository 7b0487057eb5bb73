"""Whether an endpoint can be reached at all: said at once, instead of retrying every record."""

import socket
import ssl
from urllib.parse import urlsplit

from regrade.engine.access import Endpoint, redact
from regrade.errors import RegradeError

CONNECT_SECONDS = 5.0


def check_reachable(endpoint: Endpoint) -> None:
    """Open a connection and close it again, or raise a `RegradeError` that says why not."""
    parts = urlsplit(endpoint.url)
    secure = parts.scheme == "https"
    address = (parts.hostname or "", parts.port or (443 if secure else 80))
    try:
        with socket.create_connection(address, CONNECT_SECONDS) as connection:
            if secure:
                context = ssl.create_default_context()
                context.wrap_socket(connection, server_hostname=parts.hostname).close()
    except (OSError, UnicodeError) as error:
        raise RegradeError(f"Cannot reach {redact(endpoint.url)}: {error}.") from error
