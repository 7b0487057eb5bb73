"""The flags of a one-hop run that are not settings themselves, and the service that it asks."""

import os
from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct

from regrade.engine.roles import Role
from regrade.engine.run import checked_run_id
from regrade.engine.settings import about, validate
from regrade.engine.suite import Order
from regrade.errors import UsageError
from regrade.inputs.text import read_text
from regrade.suites.onehop import data, fetch, registry, schema
from regrade.suites.onehop.settings import OneHopSettings, is_url

SERVICE = Role(
    "target",
    "url",
    "the service that --test_data is for",
    variable="REGRADE_ENDPOINT",
    header_variable="REGRADE_HEADERS",
    aliases=("endpoint",),
)


class OneHopFlags(Struct, kw_only=True):
    trapi_schema: Annotated[
        list[str], about("a TranslatorReasonerAPI.yaml, instead of fetching it", metavar="FILE")
    ] = []
    test_run_id: Annotated[str | None, about("names the run and its result folder")] = None


def read_settings(order: Order) -> OneHopSettings:
    """Read the files that the flags name, so that they reach a cloud run or a resumed one."""
    values = order.values
    values["test_data"] = [_test_data(source) for source in values.get("test_data", ())]
    if order.flags.trapi_schema:
        values["trapi_schemas"] = dict(map(_schema, order.flags.trapi_schema))
    if isinstance(values.get("x_maturity"), str):
        values["x_maturity"] = values["x_maturity"].lower()
    if os.environ.get("FULL_VALIDATION"):
        values["full_validation"] = True
    if "registry_url" in values and values["test_data"]:
        raise UsageError("test_data: it takes the place of the registry; give only one of them")
    if "registry_url" in values and not is_url(values["registry_url"]):
        saved = values.pop("registry_url")
        values["registry"], _ = registry.read_hits(
            read_text(Path(saved), registry.MAX_BYTES), saved
        )
    return validate(values, OneHopSettings)


def run_id(flags: OneHopFlags) -> str | None:
    """Return the id that `--test_run_id` gives, unless it would replace earlier results."""
    name = flags.test_run_id
    if name and Path("test_results", checked_run_id(name)).exists():
        raise UsageError(f"test_run_id: test_results/{name} holds an earlier run's results")
    return name


def _test_data(source: str | dict[str, Any]) -> str | dict[str, Any]:
    if not isinstance(source, str) or is_url(source):
        return source
    content = data.parse_object(read_text(Path(source), fetch.MAX_FILE_BYTES), source)
    return {**content, "location": source}


def _schema(path: str) -> tuple[str, dict[str, Any]]:
    text = read_text(Path(path), fetch.MAX_FILE_BYTES)
    components = schema.read(text, path)
    return schema.version_of(text, path), components
