"""Who an edge says it came from: attributes up to TRAPI 1.3, `sources` from 1.4."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from regrade.suites.onehop.model import Check, Message
from regrade.suites.onehop.trapi import GraphEdge, is_curie

_CODE = "knowledge_graph.edge"
_ATTRIBUTE_ROLES: dict[str | None, str] = {
    "biolink:primary_knowledge_source": "primary",
    "biolink:original_knowledge_source": "primary",
    "biolink:aggregator_knowledge_source": "aggregator",
}
_SOURCE_ROLES: dict[str | None, str] = {
    "primary_knowledge_source": "primary",
    "aggregator_knowledge_source": "aggregator",
    "supporting_data_source": "supporting",
}


class _Credit(NamedTuple):
    infores: Any
    role: str | None


def _credits(edge: GraphEdge, legacy: bool) -> Iterator[_Credit]:
    if legacy:
        for attribute in edge.attributes or ():
            role = _ATTRIBUTE_ROLES.get(attribute.attribute_type_id)
            if role:
                yield from (_Credit(value, role) for value in attribute.values)
        return
    for source in edge.sources or ():
        yield _Credit(source.resource_id, _SOURCE_ROLES.get(source.resource_role))
        yield from (_Credit(each, "upstream") for each in source.upstream_resource_ids or ())


def _is_infores(value: Any) -> bool:
    # Some services join several sources with semicolons.
    ids = [each.strip() for each in str(value).split(";")]
    return all(each.startswith("infores:") and is_curie(each) for each in ids)


def of_edge(edge: GraphEdge, legacy: bool) -> Iterator[Message]:
    """Check the provenance that every edge must have."""
    name = str(edge)
    if not legacy and not edge.sources:
        yield Message(f"error.{_CODE}.sources.missing", name, f"{name} has no sources.")
        return
    primaries = set()
    for infores, role in _credits(edge, legacy):
        if not _is_infores(infores):
            text = f"{name} has the source {infores!r}, which is not an infores id."
            yield Message(f"error.{_CODE}.provenance.infores.missing", name, text)
        if role is None:
            text = f"{name} gives {infores} no valid resource_role."
            yield Message(f"error.{_CODE}.sources.retrieval_source.resource_role.empty", name, text)
        if role == "primary":
            primaries.add(str(infores))
    if not primaries:
        text = f"{name} has no primary knowledge source."
        yield Message(f"error.{_CODE}.provenance.missing_primary", name, text)
    elif len(primaries) > 1:
        text = f"{name} has several primary sources: {', '.join(sorted(primaries))}."
        yield Message(f"warning.{_CODE}.provenance.multiple_primary", name, text)


def of_route(check: Check, edge: GraphEdge, bound: GraphEdge, legacy: bool) -> Iterator[Message]:
    """Check that the edge came by the expected KP and ARA. `bound` may be inferred from it."""

    def roles(infores: str, *edges: GraphEdge) -> set[str | None]:
        return {c.role for each in edges for c in _credits(each, legacy) if c.infores == infores}

    kp, role, ara = check.edge.kp_source, check.edge.kp_source_type, check.ara_source
    found = roles(kp, edge)
    if kp and not found & {role, "upstream"}:
        # An ARA that had the edge from elsewhere has not shown that it can use this KP.
        level = "error" if ara and not found else "warning"
        text = f"The edge does not name {kp} as {role} knowledge source."
        yield Message(f"{level}.{_CODE}.provenance.kp.missing", kp, text)
    found = roles(ara, edge, bound)
    if legacy:
        found &= {"aggregator"}
    if ara and not found:
        text = f"The edge does not name {ara} as aggregator knowledge source."
        yield Message(f"error.{_CODE}.provenance.ara.missing", ara, text)
