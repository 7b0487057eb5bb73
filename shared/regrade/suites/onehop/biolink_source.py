"""Where the Biolink model comes from."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from regrade.engine.http import Http
from regrade.errors import UsageError
from regrade.inputs.text import read_text
from regrade.suites.onehop import fetch, versions
from regrade.suites.onehop.biolink import Biolink, parse
from regrade.suites.onehop.settings import OneHopSettings


async def load_model(settings: OneHopSettings, http: Http) -> Biolink:
    """From the path given, or the installed package, or else the release that was asked for."""
    path = settings.biolink_model
    model = parse(read_text(Path(path), fetch.MAX_FILE_BYTES), path) if path else _installed()
    wanted = settings.biolink_version.strip().removeprefix("v") if settings.checks_biolink else ""
    if wanted in ("", model.version, versions.minor(model.version)):
        return model
    if path:
        raise UsageError(f"biolink_version: {path} is Biolink {model.version}, not {wanted}")
    tag = f"v{wanted}.0" if wanted == versions.minor(wanted) else f"v{wanted}"
    return await fetch.release(http, settings.biolink_url, tag, parse)


@cache
def _installed() -> Biolink:
    path = files("biolink_model") / "schema" / "biolink_model.yaml"
    return parse(path.read_text(encoding="utf-8"), "the biolink-model package")
