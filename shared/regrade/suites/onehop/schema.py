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


def version_of(text: str, name: str) -> str:
    match = re.search(r"""x-trapi["']?:[\s{]*["']?version["']?:\s*["']?([\w.-]+)""", text)
    if not match or not (version := versions.minor(match[1])):
        raise UsageError(f"{name} does not say which TRAPI it is for, in info.x-trapi.version")
    return version


def read(text: str, name: str) -> dict[str, Any]:
    """The schemas that a reply needs."""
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
        self._known: dict[str, Checker | str] = {}
        self._turn = asyncio.Lock()

    async def checker(self, version: str) -> Checker | str:
        """Or the reason why there is none."""
        version = versions.minor(version)
        if version not in self._known:
            async with self._turn:
                if version not in self._known:
                    self._known[version] = await self._make(version)
        return self._known[version]

    async def _make(self, version: str) -> Checker | str:
        address = self._settings.trapi_schema_url
        if not version:
            return "The reply names no schema_version; give --trapi_version."
        if version in self._settings.trapi_schemas:
            return openapi.checker(self._settings.trapi_schemas[version], _ROOT)
        advice = f"Give the schema of TRAPI {version} with --trapi_schema."
        if address == OFF:
            return advice
        try:
            tag = _TAGS.get(version, f"v{version}.0")
            return openapi.checker(await fetch.release(self._http, address, tag, read), _ROOT)
        except RegradeError as error:
            return f"{str(error).rstrip('.')}. {advice}"
