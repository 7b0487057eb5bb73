"""The parts of a TRAPI reply that are judged, in one shape for versions 1.2 to 2.0."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from regrade.suites.onehop.model import Qualifier


class Binding(Struct):
    id: str = ""
    ids: list[str] = []


Bindings = dict[str, list[Binding] | Binding]


def bound(bindings: Bindings | None, key: str) -> Iterator[str]:
    value = (bindings or {}).get(key, [])
    for binding in value if isinstance(value, list) else [value]:
        yield from filter(None, (binding.id, *binding.ids))


class Analysis(Struct):
    edge_bindings: Bindings | None = None


class Answer(Struct):
    node_bindings: Bindings | None = None
    edge_bindings: Bindings | None = None
    analyses: list[Analysis] | None = None


class Attribute(Struct):
    attribute_type_id: str | None = None
    value: Any = None

    @property
    def values(self) -> list[Any]:
        return self.value if isinstance(self.value, list) else [self.value]


class Source(Struct):
    resource_id: str | None = None
    resource_role: str | None = None
    upstream_resource_ids: list[str] | None = None


class GraphEdge(Struct):
    subject: str
    object: str
    predicate: str | None = None
    attributes: list[Attribute] | None = None
    qualifiers: list[Qualifier] | None = None
    sources: list[Source] | None = None

    def __str__(self) -> str:
        return f"{self.subject} {self.predicate} {self.object}"


class Node(Struct):
    categories: list[str] | None = None


class Graph(Struct):
    nodes: dict[str, Node] = {}
    edges: dict[str, GraphEdge] = {}


class AuxiliaryGraph(Struct):
    edges: list[str] = []


class _Message(Struct):
    knowledge_graph: Graph | None = None
    results: list[Answer] | None = None
    auxiliary_graphs: dict[str, AuxiliaryGraph] | None = None


class _Response(Struct):
    message: _Message
    status: Any = None
    description: Any = None


class Response:
    """Raises `msgspec.ValidationError` for JSON that is not shaped like TRAPI."""

    def __init__(self, document: Any) -> None:
        response = msgspec.convert(document, _Response)
        self.graph = response.message.knowledge_graph or Graph()
        self.answers = response.message.results or []
        self.auxiliary_graphs = response.message.auxiliary_graphs or {}
        self.complaint = ""
        """What the service said went wrong, although it answered with 200."""
        if str(response.status or "ok").lower() not in ("ok", "success", "succeeded"):
            self.complaint = f"Its status is {response.status}: {response.description}"[:300]
