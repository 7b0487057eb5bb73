"""Where terms, and the test edges that use them, depart from the Biolink model.

Codes and levels are reasoner-validator's. A `place` is the middle of a code.
"""

from collections.abc import Iterator

from regrade.suites.onehop.biolink import ROOT_ASSOCIATION, Biolink, prefix
from regrade.suites.onehop.model import Edge, Message, Qualifier

QUALIFIED_PREDICATE = "biolink:qualified_predicate"


def of_test_edge(edge: Edge, model: Biolink) -> Iterator[Message]:
    """Check an edge of a test data file."""
    ends = ((edge.subject_id, edge.subject_category), (edge.object_id, edge.object_category))
    for curie, category in ends:
        yield from of_category(category, "input_edge.node", model)
        term = model.categories.get(category)
        if term and not term.concrete:
            text = f"{category} is abstract or a mixin."
            yield Message("warning.input_edge.node.category.not_concrete", category, text)
        if term and term.id_prefixes and prefix(curie) not in term.id_prefixes:
            text = f"{prefix(curie)} is not among the id prefixes of {category}."
            yield Message("warning.input_edge.node.id.unmapped_to_category", curie, text)
    yield from of_predicate(edge.predicate, "input_edge", model)
    for qualifier in edge.qualifiers:
        if qualifier.qualifier_type_id not in model.slots:
            yield unknown_qualifier(qualifier, "input_edge.qualifiers", model)
        elif not has_known_value(qualifier, model):
            yield unresolved_value(qualifier, "input_edge.qualifiers", model)
    if edge.association and not model.is_a(edge.association, ROOT_ASSOCIATION):
        # It changes no query, so it is no reason to skip the edge.
        text = f"{edge.association} is not an association of Biolink {model.version}."
        yield Message("warning.input_edge.association.unknown", edge.association, text)


def of_category(name: str, place: str, model: Biolink) -> Iterator[Message]:
    """Check that a category exists and is current."""
    term = model.categories.get(name)
    if term is None:
        text = f"{name} is not a category of Biolink {model.version}."
        yield Message(f"error.{place}.category.unknown", name, text)
    elif term.deprecated:
        yield Message(f"warning.{place}.category.deprecated", name, f"{name} is deprecated.")


def of_predicate(name: str, place: str, model: Biolink) -> Iterator[Message]:
    """Check that a predicate exists, is current and is canonical."""
    if not model.is_predicate(name):
        fault = "invalid" if name in model.slots or name in model.categories else "unknown"
        text = f"{name} is not a predicate of Biolink {model.version}."
        yield Message(f"error.{place}.predicate.{fault}", name, text)
        return
    term = model.slots[name]
    if term.deprecated:
        yield Message(f"warning.{place}.predicate.deprecated", name, f"{name} is deprecated.")
    if not term.canonical:
        text = f"{name} is not a canonical predicate."
        yield Message(f"warning.{place}.predicate.non_canonical", name, text)


def has_known_value(qualifier: Qualifier, model: Biolink) -> bool:
    """Whether the model gives this value to a qualifier of this type."""
    if qualifier.qualifier_type_id == QUALIFIED_PREDICATE:
        # Services write `causes` and `biolink:causes` alike.
        return model.is_predicate(model.spelt_like(qualifier.qualifier_value) or "")
    return model.allows(qualifier.qualifier_type_id, qualifier.qualifier_value)


def unknown_qualifier(qualifier: Qualifier, place: str, model: Biolink) -> Message:
    """Say that the model has no qualifier of this type."""
    name = qualifier.qualifier_type_id
    text = f"{name} is not a qualifier of Biolink {model.version}."
    return Message(f"error.{place}.qualifier.type_id.unknown", name, text)


def unresolved_value(qualifier: Qualifier, place: str, model: Biolink) -> Message:
    """Say that the model does not list this value. It lists none for some qualifiers."""
    name, value = qualifier.qualifier_type_id, qualifier.qualifier_value
    text = f"Biolink {model.version} does not list {value} as a value of {name}."
    return Message(f"warning.{place}.qualifier.value.unresolved", value, text)
