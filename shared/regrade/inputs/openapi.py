"""JSON Schemas out of OpenAPI files, and validation that never fetches anything."""

from collections.abc import Callable, Iterator
from typing import Any

from regrade.errors import UsageError

MAX_NODES = 500_000
_PREFIX = "#/components/schemas/"


def read_components(text: str, name: str) -> dict[str, Any]:
    """`components.schemas` of an OpenAPI document in YAML or JSON."""
    import yaml

    try:
        components = yaml.load(text, yaml.CSafeLoader)["components"]["schemas"]
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{name} is not YAML or JSON: {' '.join(str(error).split())}") from None
    except (KeyError, TypeError):
        components = None
    if not isinstance(components, dict):
        raise UsageError(f"{name} is not an OpenAPI file: it has no components.schemas")
    # YAML aliases can make a small file unfold without end.
    if any(count > MAX_NODES for count, _ in enumerate(_walk(components))):
        raise UsageError(f"{name} unfolds to more than {MAX_NODES:,} values")
    return components


def reachable(components: dict[str, Any], roots: list[str], name: str) -> dict[str, Any]:
    """The named schemas and all that they refer to."""
    kept: dict[str, Any] = {}
    wanted = list(roots)
    while wanted:
        schema = wanted.pop()
        if schema in kept:
            continue
        if schema not in components:
            raise UsageError(f"{name} has no schema {schema!r}; is it the bundled file?")
        kept[schema] = components[schema]
        for node in _walk(kept[schema]):
            if isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
                inside = reference.startswith(_PREFIX)
                wanted.append(reference[len(_PREFIX) :].split("/")[0] if inside else reference)
    return kept


def checker(components: dict[str, Any], root: str) -> Callable[[Any], str | None]:
    """A function that gives the main reason why a value is not a valid `root`, or None."""
    from regrade.inputs import schemas

    return schemas.checker({**components[root], "components": {"schemas": components}})


def _walk(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, dict | list):
            pending.extend(node.values() if isinstance(node, dict) else node)
