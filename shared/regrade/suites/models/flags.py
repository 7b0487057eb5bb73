"""The flags of a model test that are not settings themselves, and the server that it asks."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct

from regrade.engine.roles import Role
from regrade.engine.settings import Settings, about, json_values, validate
from regrade.engine.suite import Order
from regrade.errors import UsageError
from regrade.host import python
from regrade.host.files import file_hash
from regrade.inputs.paths import absolute
from regrade.suites.models import dataset, registry, rescoring
from regrade.suites.models.settings import ModelSettings

# It has no variable for headers: $REGRADE_HEADERS holds a grader's secrets.
SERVER = Role(
    "target",
    "base_url",
    "the server for openai:MODEL, whose key is $OPENAI_API_KEY",
    variable="OPENAI_BASE_URL",
)
_ALSO_FOR_PYTEST = {*Settings.__struct_fields__, "cache_version", "data_dir"} - {
    "max_error_threshold"
}


class ModelFlags(Struct, kw_only=True):
    plugin: Annotated[
        list[str],
        about(
            "a Python file, or a folder of them, that registers tests, SUTs or annotators",
            metavar="PATH",
            aliases=("plugin_dir",),
        ),
    ] = []
    param: Annotated[
        list[str] | dict[str, Any],
        about(
            "a completion parameter, as JSON or else as text; null leaves it out",
            metavar="KEY=VALUE",
        ),
    ] = []


def read_settings(order: Order) -> ModelSettings:
    """Check what the user asked for, and note the version of each Python file that it names."""
    values, flags = order.values, order.flags
    if values.get("pytest_name"):
        # regrade.toml may say how to reach a model, but the marker alone says what to ask it.
        left_out = set(order.from_project) - _ALSO_FOR_PYTEST
        values = {name: value for name, value in values.items() if name not in left_out}
    elif flags.param:
        values["params"] = json_values(flags.param, "param")
    if values.get("rescore"):
        # The run says what was tested, unless the command itself names something else.
        left_out = {"dataset", "test"}.intersection(order.from_project)
        values = {name: value for name, value in values.items() if name not in left_out}
    if order.for_cloud:
        return _for_cloud({**values, "plugins": _versions(values, flags)})
    if values.get("dataset"):
        # Resuming may happen in another folder.
        values["dataset"] = str(absolute(values["dataset"]))
    earlier = {}
    if values.get("rescore"):
        earlier = rescoring.inherited(order.stored_run(values["rescore"]), values)
    versions = _versions(values, flags)
    if not flags.plugin:
        kept = [path for path in earlier.get("plugins", ()) if Path(path).is_file()]
        versions |= {path: file_hash(Path(path)) for path in kept}
    if "judge_model" in values or not earlier.get("folder"):
        values["folder"] = str(Path.cwd())
    values = {**earlier, **values, "plugins": versions}
    values["data_dir"] = values.get("data_dir") or str(order.home / "models")
    return validate(values, ModelSettings)


def _versions(values: dict[str, Any], flags: ModelFlags) -> dict[str, str]:
    specs = [values.get("judge_model", "")]
    if not values.get("rescore"):
        specs += values.get("sut", ())
    named = [*map(Path, flags.plugin), *filter(None, map(python.file_of, specs))]
    return {str(file): file_hash(file) for path in named for file in registry.python_files(path)}


def _for_cloud(values: dict[str, Any]) -> ModelSettings:
    if values.get("cache_version"):
        raise UsageError("cache_version: the cache is for local runs only")
    if values.get("rescore"):
        raise UsageError("rescore: leave out --cloud; GCP_PROJECT_ID finds a cloud run from here")
    settings = validate(values, ModelSettings)
    if settings.dataset and settings.rows is None:
        settings.rows = dataset.portable_rows(settings)
        settings.dataset = Path(settings.dataset).name
    return settings
