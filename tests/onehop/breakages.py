"""Ways to break a reply, each with the code that full validation should then give."""

import copy
from types import SimpleNamespace

EDGE, NODE = "knowledge_graph.edge", "knowledge_graph.node"
TYPE, QUALIFIER = f"{EDGE}.attribute.type_id", f"{EDGE}.qualifiers.qualifier"
SCHEMA = "critical.trapi.validation"
RESPONSE = "trapi.response"


def broken(reply, change):
    """A copy of the reply, changed at its last edge, that edge's subject, or elsewhere."""
    reply = copy.deepcopy(reply)
    message = reply["message"]
    graph, query = message["knowledge_graph"], message["query_graph"]
    edge = list(graph["edges"].values())[-1]
    change(
        SimpleNamespace(
            reply=reply,
            message=message,
            nodes=graph["nodes"],
            edge=edge,
            node=graph["nodes"][edge["subject"]],
            query_node=next(iter(query["nodes"].values())),
            query_edge=next(iter(query["edges"].values())),
        )
    )
    return reply


def put(part, **fields):
    return lambda parts: getattr(parts, part).update(fields)


def drop(part, field):
    return lambda parts: getattr(parts, part).pop(field, None)


def attribute(name, value="x", replacing=True):
    def change(parts):
        attributes = parts.edge.get("attributes", [])
        if replacing:
            attributes = [each for each in attributes if each["attribute_type_id"] != name]
        parts.edge["attributes"] = [*attributes, {"attribute_type_id": name, "value": value}]

    return change


def pair(name, value):
    return {"qualifier_type_id": f"biolink:{name}", "qualifier_value": value}


def qualifier(name, value):
    return put("edge", qualifiers=[pair(name, value)])


def category(name):
    return put("node", categories=[f"biolink:{name}"])


def predicate(name):
    return put("edge", predicate=f"biolink:{name}")


def sources(*credits):
    listed = [
        {"resource_id": name, "resource_role": f"{role}_knowledge_source"} for name, role in credits
    ]
    return put("edge", sources=listed)


LONE = {"name": "x", "categories": ["biolink:Disease"], "attributes": []}
ONLY_PUBLICATIONS = [{"attribute_type_id": "biolink:publications", "value": ["PMID:1"]}]

# A code of None: the change breaks nothing.
BREAKAGES = {
    "unknown attribute": (attribute("biolink:nonsense"), f"error.{TYPE}.unknown"),
    "attribute is a phrase": (attribute("p value"), f"error.{TYPE}.not_curie"),
    "attribute is abstract": (attribute("biolink:association_slot"), f"error.{TYPE}.abstract"),
    "attribute is a mixin": (attribute("biolink:treats"), f"error.{TYPE}.mixin"),
    "attribute is a category": (attribute("biolink:Gene"), f"warning.{TYPE}.is_category"),
    "attribute is a predicate": (attribute("biolink:causes"), f"warning.{TYPE}.is_predicate"),
    "attribute of nodes": (attribute("biolink:synonym"), f"warning.{TYPE}.is_node_property"),
    "imported attribute": (
        attribute("biolink:chembl_prodrug"),
        f"warning.{TYPE}.not_association_slot",
    ),
    "foreign attribute": (attribute("mine:score"), f"warning.{TYPE}.non_biolink_prefix"),
    "attribute of an ontology": (attribute("NCIT:C1"), None),
    "attribute in capitals": (attribute("biolink:Publications"), None),
    "empty value": (attribute("biolink:publications", ""), f"error.{EDGE}.attribute.value.empty"),
    "empty list": (attribute("biolink:publications", []), f"error.{EDGE}.attribute.value.empty"),
    "value n/a": (attribute("biolink:publications", "n/a"), f"error.{EDGE}.attribute.value.empty"),
    "value 0": (attribute("biolink:p_value", 0), None),
    "value false": (attribute("biolink:negated", False), None),
    "knowledge level": (
        attribute("biolink:knowledge_level", "hunch"),
        f"error.{EDGE}.knowledge_level.invalid",
    ),
    "agent type": (attribute("biolink:agent_type", "oracle"), f"error.{EDGE}.agent_type.invalid"),
    "two agent types": (
        attribute("biolink:agent_type", "not_provided", replacing=False),
        f"error.{EDGE}.agent_type.duplicated",
    ),
    "no agent type": (
        put("edge", attributes=ONLY_PUBLICATIONS),
        f"warning.{EDGE}.agent_type.missing",
    ),
    "sideways": (
        qualifier("object_direction_qualifier", "sideways"),
        f"warning.{QUALIFIER}.value.unresolved",
    ),
    "downregulated": (qualifier("object_direction_qualifier", "downregulated"), None),
    "species": (qualifier("species_context_qualifier", "NCBITaxon:9606"), None),
    "species in words": (
        qualifier("species_context_qualifier", "human"),
        f"warning.{QUALIFIER}.value.unresolved",
    ),
    "unknown qualifier": (qualifier("mood_qualifier", "x"), f"error.{QUALIFIER}.type_id.unknown"),
    "slot as qualifier": (qualifier("publications", "x"), f"error.{QUALIFIER}.type_id.unknown"),
    "qualified predicate": (qualifier("qualified_predicate", "biolink:causes"), None),
    "qualified by no predicate": (
        qualifier("qualified_predicate", "biolink:Gene"),
        f"error.{QUALIFIER}.value.not_a_predicate",
    ),
    "unknown predicate": (predicate("cures"), f"error.{EDGE}.predicate.unknown"),
    "slot as predicate": (predicate("name"), f"error.{EDGE}.predicate.invalid"),
    "abstract predicate": (predicate("contributor"), f"error.{EDGE}.predicate.abstract"),
    "inverse predicate": (predicate("caused_by"), f"warning.{EDGE}.predicate.non_canonical"),
    "lost object": (put("edge", object="MONDO:0"), f"error.{EDGE}.object.missing_from_nodes"),
    "lost subject": (put("edge", subject="CHEBI:0"), f"error.{EDGE}.subject.missing_from_nodes"),
    "no primary source": (
        sources(("infores:a", "aggregator")),
        f"error.{EDGE}.provenance.missing_primary",
    ),
    "two primary sources": (
        sources(("infores:a", "primary"), ("infores:b", "primary")),
        f"warning.{EDGE}.provenance.multiple_primary",
    ),
    "source is no infores": (
        sources(("infores:a", "primary"), ("ctd:b", "aggregator")),
        f"error.{EDGE}.provenance.infores.missing",
    ),
    "source is a phrase": (
        sources(("infores:a", "primary"), ("infores:b c", "aggregator")),
        f"error.{EDGE}.provenance.infores.missing",
    ),
    "no sources": (drop("edge", "sources"), f"error.{EDGE}.sources.missing"),
    "unknown category": (category("Potion"), f"error.{NODE}.category.unknown"),
    "association as category": (category("Association"), f"error.{NODE}.category.not_a_category"),
    "only a mixin": (category("GeneOrGeneProduct"), f"error.{NODE}.categories.not_concrete"),
    "only an abstract category": (
        category("BiologicalEntity"),
        f"warning.{NODE}.category.abstract_or_mixin",
    ),
    "category of other ids": (category("Cell"), f"warning.{NODE}.id.unmapped_prefix"),
    "no category": (drop("node", "categories"), f"error.{NODE}.category.missing"),
    "no name": (drop("node", "name"), f"warning.{NODE}.name.missing"),
    "lone node": (put("nodes", **{"MONDO:0": LONE}), "warning.knowledge_graph.nodes.dangling"),
    "no query": (drop("message", "query_graph"), f"error.{RESPONSE}.message.query_graph.missing"),
    "query's category": (
        put("query_node", categories=["biolink:Potion"]),
        "error.query_graph.node.category.unknown",
    ),
    "query's id": (
        put("query_node", ids=["MINE:1"]),
        "warning.query_graph.node.ids.unmapped_prefix",
    ),
    "query's predicate": (
        put("query_edge", predicates=["biolink:cures"]),
        "error.query_graph.edge.predicate.unknown",
    ),
    "query's object": (
        put("query_edge", object="z"),
        "error.query_graph.edge.object.missing_from_nodes",
    ),
    "query's qualifier": (
        put("query_edge", qualifier_constraints=[{"qualifier_set": [pair("mood_qualifier", "x")]}]),
        "error.query_graph.edge.qualifier_constraints.qualifier_set.qualifier.type_id.unknown",
    ),
    "unknown status": (put("reply", status="Fine"), f"warning.{RESPONSE}.status.unknown"),
    "no TRAPI version": (
        drop("reply", "schema_version"),
        f"warning.{RESPONSE}.schema_version.missing",
    ),
    "no Biolink version": (
        drop("reply", "biolink_version"),
        f"warning.{RESPONSE}.biolink_version.missing",
    ),
    "name is a number": (put("node", name=7), SCHEMA),
    "logs are text": (put("reply", logs="none"), SCHEMA),
    "edge has another field": (put("edge", weight=1), SCHEMA),
    "result binds nothing": (put("message", results=[{}]), SCHEMA),
}
