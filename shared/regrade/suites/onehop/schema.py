"""TRAPI's OpenAPI schemas, as JSON Schema."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from regrade.engine.http import Http
from regrade.errors import RegradeError, UsageError
from regrade.inputs import openapi
from regrade.suites.onehop import fetch, versions
from regrade.suites.onehop.settings import OFF, OneHopSettings

Checker = Callable[[Any], str | None]

_ROOT = "Response"
# The newest tag of each version, where that is not its first release.
_TAGS = {"1.4": "v1.4.2", "1.6": "v1.6.0-beta", "2.0": "v2.0.0-beta"}
_NOTES = {"description", "example", "examples", "externalDocs", "default", "format", "nullable"}


class NoSchema(RegradeError):
    """A reply cannot be validated."""


def version_of(text: str, name: str) -> str:
    """Return the major and minor TRAPI version that a schema file is for."""
    match = re.search(r"""x-trapi["']?:[\s{]*["']?version["']?:\s*["']?([\w.-]+)""", text)
    if not match or not versions.minor(match[1]):
        raise UsageError(f"{name} does not say which TRAPI it is for, in info.x-trapi.version")
    return versions.minor(match[1])


def read(text: str, name: str) -> dict[str, Any]:
    """Read from an OpenAPI file the schemas that a reply needs."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        components = {k: _plain(v) for k, v in openapi.read_components(text, name).items()}
        needed = openapi.reachable(components, [_ROOT], name)
        Draft202012Validator.check_schema({"$defs": needed})
    except SchemaError as error:
        raise UsageError(f"{name} is not a valid schema: {error.message[:200]}") from None
    except (AttributeError, TypeError, RecursionError):
        raise UsageError(f"{name} is not a TRAPI schema") from None
    return needed


def _plain(schema: Any) -> Any:
    """Translate `nullable`, and drop references to other hosts: only `workflow` has one."""
    if not isinstance(schema, dict):
        return schema
    plain: dict[str, Any] = {}
    for key, value in schema.items():
        if key in ("properties", "patternProperties"):
            plain[key] = {name: _plain(item) for name, item in value.items()}
        elif key in ("oneOf", "anyOf", "allOf"):
            # With one choice all three agree, and only allOf reports where the fault is.
            plain["allOf" if len(value) == 1 else key] = list(map(_plain, value))
        elif key not in _NOTES and (key != "$ref" or value.startswith("#")):
            plain[key] = _plain(value)
    if not schema.get("nullable"):
        return plain
    if isinstance(plain.get("type"), str) and not plain.keys() & {"enum", "$ref", "allOf", "oneOf"}:
        return {**plain, "type": [plain["type"], "null"]}
    return {"if": {"type": "null"}, "else": plain}


class Schemas:
    """Each version's checker, made when a reply first needs it."""

    def __init__(self, settings: OneHopSettings, http: Http) -> None:
        self._settings, self._http = settings, http
        self._checkers: dict[str, Checker] = {}
        self._faults: dict[str, str] = {}
        self._turn = asyncio.Lock()

    @property
    def only_given(self) -> str:
        """The version of the one `--trapi_schema`, which stands in where a reply names none."""
        given = list(self._settings.trapi_schemas)
        return given[0] if len(given) == 1 else ""

    async def checker(self, version: str) -> Checker:
        """Return the checker of a version, or raise `NoSchema`."""
        version = versions.minor(version)
        async with self._turn:
            if version not in self._checkers and version not in self._faults:
                try:
                    self._checkers[version] = openapi.checker(await self._find(version), _ROOT)
                except NoSchema as error:
                    self._faults[version] = str(error)
        if version in self._faults:
            raise NoSchema(self._faults[version])
        return self._checkers[version]

    async def _find(self, version: str) -> dict[str, Any]:
        settings = self._settings
        if not version:
            raise NoSchema("The reply names no schema_version; give --trapi_version.")
        if version in settings.trapi_schemas:
            return settings.trapi_schemas[version]
        advice = f"Give the schema of TRAPI {version} with --trapi_schema"
        if settings.trapi_schema_url == OFF:
            raise NoSchema(f"{advice}.")
        if not (settings.full_validation or settings.trapi_schemas):
            advice += ", or do without by --trapi_schema_url none"
        url = settings.trapi_schema_url.replace("{tag}", _TAGS.get(version, f"v{version}.0"))
        try:
            return await fetch.release(self._http, url, read)
        except RegradeError as error:
            raise NoSchema(f"{str(error).rstrip('.')}. {advice}.") from None
