"""Where a test edge, or a reply's knowledge graph, departs from the Biolink model."""

from collections.abc import Iterator, Sequence

from regrade.suites.onehop.biolink import ROOT_PREDICATE, Biolink, prefix
from regrade.suites.onehop.model import Edge, Message, Qualifier
from regrade.suites.onehop.trapi import Graph


def of_edge(edge: Edge, model: Biolink) -> Iterator[Message]:
    ends = ((edge.subject_id, edge.subject_category), (edge.object_id, edge.object_category))
    for curie, category in ends:
        yield from _category(category, "input_edge.node", model)
        term = model.categories.get(category)
        if term and (term.abstract or term.mixin):
            text = f"{category} is abstract or a mixin."
            yield Message("warning.input_edge.node.category.not_concrete", category, text)
        if term and term.id_prefixes and prefix(curie) not in term.id_prefixes:
            text = f"{prefix(curie)} is not among the id prefixes of {category}."
            yield Message("warning.input_edge.node.id.unmapped_to_category", curie, text)
    yield from _predicate(edge.predicate, "input_edge", model)
    yield from _qualifiers(edge.qualifiers, "input_edge", model)


def of_graph(graph: Graph, model: Biolink) -> Iterator[Message]:
    for curie, node in graph.nodes.items():
        if not node.categories:
            text = f"{curie} has no category."
            yield Message("error.knowledge_graph.node.category.missing", curie, text)
        for category in node.categories or ():
            yield from _category(category, "knowledge_graph.node", model)
    for edge in graph.edges.values():
        for end, curie in (("subject", edge.subject), ("object", edge.object)):
            if curie not in graph.nodes:
                code = f"error.knowledge_graph.edge.{end}.missing_from_nodes"
                yield Message(code, curie, f"{curie} is on an edge, but is not a node.")
        predicate = str(edge.predicate)
        yield from _predicate(predicate, "knowledge_graph.edge", model)
        yield from _qualifiers(edge.qualifiers or (), "knowledge_graph.edge", model)
        # Not mixins: since Biolink 4, `treats` is one.
        if (term := model.slots.get(predicate)) and term.abstract:
            text = f"{predicate} is abstract."
            yield Message("error.knowledge_graph.edge.predicate.abstract", predicate, text)


def _category(name: str, place: str, model: Biolink) -> Iterator[Message]:
    term = model.categories.get(name)
    if term is None:
        text = f"{name} is not a category of Biolink {model.version}."
        yield Message(f"error.{place}.category.unknown", name, text)
    elif term.deprecated:
        yield Message(f"warning.{place}.category.deprecated", name, f"{name} is deprecated.")


def _predicate(name: str, place: str, model: Biolink) -> Iterator[Message]:
    term = model.slots.get(name)
    if term is None or not model.is_a(name, ROOT_PREDICATE):
        text = f"{name} is not a predicate of Biolink {model.version}."
        yield Message(f"error.{place}.predicate.unknown", name, text)
        return
    if term.deprecated:
        yield Message(f"warning.{place}.predicate.deprecated", name, f"{name} is deprecated.")
    # The canonical predicate of a pair is the one that does not name its inverse.
    if term.inverse and not term.symmetric:
        text = f"{name} is not canonical; {model.inverse(name)} is."
        yield Message(f"warning.{place}.predicate.non_canonical", name, text)


def _qualifiers(qualifiers: Sequence[Qualifier], place: str, model: Biolink) -> Iterator[Message]:
    for qualifier in qualifiers:
        if (name := qualifier.qualifier_type_id) not in model.slots:
            text = f"{name} is not a qualifier of Biolink {model.version}."
            yield Message(f"error.{place}.qualifiers.qualifier.type_id.unknown", name, text)
