"""Downloads files, and keeps them so that each is fetched once."""

import hashlib
import shutil
from pathlib import Path
from typing import IO
from urllib.parse import urljoin

from regrade.engine.access import Endpoint, check_endpoint
from regrade.engine.http import Http
from regrade.errors import TargetError, UsageError
from regrade.host.files import BUFFER_BYTES, file_hash, write_whole

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


async def download(http: Http, url: str, max_bytes: int) -> bytes:
    """Fetch a file from a host that may redirect, as GitHub's raw links do.

    No header is sent, so none can leak to another host.
    """
    check_endpoint(Endpoint(url), "address")
    for _ in range(MAX_REDIRECTS + 1):
        response = await http.request("GET", url, max_bytes=max_bytes)
        if response.status == 200:
            return response.body
        if response.status not in _REDIRECTS:
            raise TargetError("HTTP Error", f"It answered with status {response.status}.")
        url = _next(url, response.headers.get("Location", ""))
    raise TargetError("Redirect", f"It redirects more than {MAX_REDIRECTS} times.")


def _next(url: str, location: str) -> str:
    try:
        following = urljoin(url, location)
        check_endpoint(Endpoint(following), "address")
    except (UsageError, ValueError):
        raise TargetError("Redirect", "It redirects to something that is not a URL.") from None
    if url.lower().startswith("https:") and not following.lower().startswith("https:"):
        raise TargetError("Redirect", "It redirects to an unencrypted address.")
    return following


class DownloadCache:
    """Files named by their SHA-256, with a note of the latest that came from each source."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, source: str, sha256: str | None = None) -> Path | None:
        """Return the file with that hash, or else the source's latest, if it is here and intact."""
        try:
            wanted = sha256 or self._note(source).read_text(errors="replace")
            path = self._folder / wanted
            if path.is_file() and file_hash(path) == wanted:
                return path
        except (OSError, ValueError):
            # What cannot be read is fetched again.
            pass
        return None

    def keep(self, content: IO[bytes], source: str | None) -> Path:
        """Store a seekable stream's content, as the latest from `source` if there is one."""
        digest = hashlib.sha256()
        while chunk := content.read(BUFFER_BYTES):
            digest.update(chunk)
        content.seek(0)
        path = self._folder / digest.hexdigest()
        with write_whole(path, private=False) as stream:
            shutil.copyfileobj(content, stream)
        if source is not None:
            with write_whole(self._note(source), private=False) as stream:
                stream.write(path.name.encode())
        return path

    def _note(self, source: str) -> Path:
        return self._folder / f"{hashlib.sha256(source.encode()).hexdigest()}.latest"
