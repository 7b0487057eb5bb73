"""Full validation of an edge's attributes, by reasoner-validator's rules."""

from collections.abc import Iterator
from typing import Any

from regrade.suites.onehop import trapi
from regrade.suites.onehop.biolink import ROOT_CATEGORY, ROOT_PREDICATE, Biolink, prefix
from regrade.suites.onehop.model import Message
from regrade.suites.onehop.versions import numbers

_PLACE = "knowledge_graph.edge.attribute"
# Every edge should have one of each. Services sent them before the model had them.
_EXPECTED_TYPES = ("biolink:knowledge_level", "biolink:agent_type")
_EXPECTED_SINCE = (4, 2)
_EMPTY_WORDS = ("N/A", "NONE", "NULL")
_MISPLACED = {
    ROOT_CATEGORY: "is_category",
    ROOT_PREDICATE: "is_predicate",
    "biolink:node_property": "is_node_property",
}


def of_edge(edge: trapi.GraphEdge, model: Biolink) -> Iterator[Message]:
    """Check each attribute's type and value, and the edge's knowledge level and agent type."""
    for attribute in edge.attributes or ():
        name = attribute.attribute_type_id
        if not name:
            text = f"An attribute of {edge} has no type."
            yield Message(f"error.{_PLACE}.type_id.empty", str(edge), text)
            continue
        if _is_empty(attribute.value):
            yield Message(f"error.{_PLACE}.value.empty", name, f"{name} is empty on {edge}.")
        if name not in _EXPECTED_TYPES:
            yield from _type(name, model)
    if numbers(model.version) >= _EXPECTED_SINCE:
        for name in _EXPECTED_TYPES:
            yield from _expected(name, edge, model)


def _is_empty(value: Any) -> bool:
    if isinstance(value, str) and value.upper() in _EMPTY_WORDS:
        return True
    return value in (None, "", [], {})


def _type(name: str, model: Biolink) -> Iterator[Message]:
    def message(level: str, fault: str, words: str) -> Message:
        text = f"The attribute type {name} {words}."
        return Message(f"{level}.{_PLACE}.type_id.{fault}", name, text)

    if not trapi.is_curie(name):
        yield message("error", "not_curie", "is not a CURIE")
        return
    if prefix(name) != "biolink":
        if prefix(name) not in model.all_prefixes:
            yield message("warning", "non_biolink_prefix", "has a prefix that Biolink lacks")
        return
    known = model.spelt_like(name)
    if known is None:
        yield message("error", "unknown", f"is not in Biolink {model.version}")
        return
    term = model.slots.get(known) or model.categories[known]
    if term.deprecated:
        yield message("warning", "deprecated", "is deprecated")
    misplaced = [fault for root, fault in _MISPLACED.items() if model.is_a(known, root)]
    if term.abstract:
        yield message("error", "abstract", "is abstract")
    elif term.mixin:
        yield message("error", "mixin", "is a mixin")
    elif misplaced:
        yield message("warning", misplaced[0], "is not a property of edges")
    elif not model.is_a(known, "biolink:association_slot"):
        yield message("warning", "not_association_slot", "is not a property of edges")


def _expected(name: str, edge: trapi.GraphEdge, model: Biolink) -> Iterator[Message]:
    field = name.removeprefix("biolink:")
    place = f"knowledge_graph.edge.{field}"
    given = [each.values for each in edge.attributes or () if each.attribute_type_id == name]
    # From TRAPI 2.0 it is a field of the edge.
    in_field = getattr(edge, field)
    if not given and in_field:
        given = [[in_field]]
    if not given:
        yield Message(f"warning.{place}.missing", str(edge), f"{edge} has no {field}.")
    if len(given) > 1:
        yield Message(f"error.{place}.duplicated", str(edge), f"{edge} has several of {field}.")
    for values in given:
        for value in map(str, values):
            if not model.allows(name, value):
                text = f"{value} is not a {field} of Biolink {model.version}."
                yield Message(f"error.{place}.invalid", value, text)
