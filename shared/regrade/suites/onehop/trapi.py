"""The parts of a TRAPI reply that are judged, in one shape for versions 1.2 to 2.0."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from regrade.suites.onehop.model import Qualifier

_CURIE = re.compile(r"[^ <()>:]*:[^/ :]+")


class Binding(Struct):
    id: str = ""
    ids: list[str] = []


Bindings = dict[str, list[Binding] | Binding]


class Analysis(Struct):
    edge_bindings: Bindings | None = None


class ResultBindings(Struct):
    """One of the reply's `results`."""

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
    knowledge_level: Any = None
    agent_type: Any = None

    def __str__(self) -> str:
        return f"{self.subject} {self.predicate} {self.object}"


class Node(Struct):
    categories: list[str] | None = None
    name: Any = None


class Graph(Struct):
    nodes: dict[str, Node] = {}
    edges: dict[str, GraphEdge] = {}


class AuxiliaryGraph(Struct):
    edges: list[str] = []


class QueryNode(Struct):
    ids: list[str] | None = None
    categories: list[str] | None = None


class QualifierConstraint(Struct):
    qualifier_set: list[Qualifier]


class QueryEdge(Struct):
    subject: str
    object: str
    predicates: list[str] | None = None
    qualifier_constraints: list[QualifierConstraint] | None = None


class QueryGraph(Struct):
    nodes: dict[str, QueryNode]
    edges: dict[str, QueryEdge]


class _Content(Struct):
    query_graph: Any = None
    knowledge_graph: Graph | None = None
    results: list[ResultBindings] | None = None
    auxiliary_graphs: dict[str, AuxiliaryGraph] | None = None


class Body(Struct):
    """The body of a reply."""

    message: _Content
    status: Any = None
    description: Any = None
    schema_version: Any = None
    biolink_version: Any = None

    @property
    def graph(self) -> Graph:
        return self.message.knowledge_graph or Graph()

    @property
    def results(self) -> list[ResultBindings]:
        return self.message.results or []

    @property
    def complaint(self) -> str:
        """What the service said went wrong, although it answered with 200."""
        if str(self.status or "ok").lower() in ("ok", "success", "succeeded"):
            return ""
        return f"Its status is {self.status}: {self.description}"[:300]

    def query_graph(self) -> QueryGraph | None:
        """Read the query that the reply repeats. Raises `ValueError` if it is misshapen."""
        if self.message.query_graph is None:
            return None
        return msgspec.convert(self.message.query_graph, QueryGraph)


def read(document: Any) -> Body:
    """Read a reply's JSON. Raises `ValueError` if it is not shaped like TRAPI."""
    return msgspec.convert(document, Body)


def bound(bindings: Bindings | None, key: str) -> Iterator[str]:
    """Yield the ids that are bound to one node or edge of the query."""
    value = (bindings or {}).get(key, [])
    if isinstance(value, Binding):
        value = [value]
    for binding in value:
        yield from filter(None, (binding.id, *binding.ids))


def is_curie(text: str) -> bool:
    """Whether the text is a prefix and a name, and not a URL or a phrase."""
    return bool(_CURIE.fullmatch(text))
