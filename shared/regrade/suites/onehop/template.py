"""Starting test data, from the kinds of edge that a service says it holds."""

from typing import Any

import msgspec
from msgspec import Struct

from regrade.engine.access import Endpoint
from regrade.engine.http import Http
from regrade.errors import RegradeError, TargetError
from regrade.suites.onehop import queries
from regrade.suites.onehop.biolink import Biolink, Term

MAX_BYTES = 100_000_000


class _MetaNode(Struct):
    id_prefixes: list[str] | None = None


class _MetaQualifier(Struct):
    qualifier_type_id: str
    applicable_values: list[str] | None = None


class _MetaEdge(Struct):
    subject: str
    predicate: str
    object: str
    association: str | None = None
    qualifiers: list[_MetaQualifier] | None = None


class MetaGraph(Struct):
    edges: list[_MetaEdge]
    nodes: dict[str, _MetaNode] = {}


async def ask_meta_graph(http: Http, service: Endpoint) -> MetaGraph:
    """Fetch a service's meta knowledge graph."""
    url = queries.address(service.url, "meta_knowledge_graph")
    try:
        response = await http.request("GET", url, headers=service.headers, max_bytes=MAX_BYTES)
        graph = msgspec.convert(response.json(), MetaGraph)
    except (TargetError, msgspec.ValidationError) as error:
        raise RegradeError(f"Cannot read the service's /meta_knowledge_graph: {error}") from None
    if not graph.edges:
        raise RegradeError("The service's /meta_knowledge_graph lists no edges.")
    return graph


def blank_edges(graph: MetaGraph, model: Biolink) -> list[dict[str, Any]]:
    """Return a test edge without ids for each kind of edge, with hints for filling it in."""
    by_kind: dict[tuple[str, str, str], list[_MetaEdge]] = {}
    for edge in graph.edges:
        by_kind.setdefault((edge.subject, edge.predicate, edge.object), []).append(edge)
    for subject, predicate, target in sorted(by_kind, reverse=True):
        # The inverse test asks in the other direction anyway.
        inverse = (target, model.inverse(predicate) or "", subject)
        has_twin = inverse in by_kind and inverse != (subject, predicate, target)
        if has_twin and _stands_for(inverse[1], predicate, model):
            del by_kind[subject, predicate, target]
    return [_blank_edge(by_kind[kind], graph) for kind in sorted(by_kind)]


def _stands_for(inverse: str, predicate: str, model: Biolink) -> bool:
    return inverse == predicate or not model.slots.get(predicate, Term()).canonical


def _blank_edge(alike: list[_MetaEdge], graph: MetaGraph) -> dict[str, Any]:
    edge = alike[0]
    qualifiers: dict[str, set[str]] = {}
    for each in alike:
        for qualifier in each.qualifiers or ():
            values = qualifiers.setdefault(qualifier.qualifier_type_id, set())
            values.update(qualifier.applicable_values or ())
    optional = {
        "association": edge.association,
        "subject_id_prefixes": graph.nodes.get(edge.subject, _MetaNode()).id_prefixes,
        "object_id_prefixes": graph.nodes.get(edge.object, _MetaNode()).id_prefixes,
        "applicable_qualifiers": {kind: sorted(values) for kind, values in qualifiers.items()},
    }
    return {
        "subject_category": edge.subject,
        "subject_id": "",
        "predicate": edge.predicate,
        "object_category": edge.object,
        "object_id": "",
        **{tag: value for tag, value in optional.items() if value},
    }
