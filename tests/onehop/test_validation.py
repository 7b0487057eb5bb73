"""Full validation, and validation that cannot be done."""

import json
from pathlib import Path

import pytest

from tests.onehop.breakages import BREAKAGES, broken, pair
from tests.onehop.conftest import codes
from tests.onehop.world import DISEASE, DRUG, EDGE, SCHEMA, reply

NOT_CHECKED = "warning.trapi.schema.not_checked"


def faultless():
    """A reply with the test edge and, last, another edge between other nodes."""
    answer = reply() | {"biolink_version": "4.4"}
    graph = answer["message"]["knowledge_graph"]
    graph["edges"]["e"]["attributes"] = [
        {"attribute_type_id": "biolink:knowledge_level", "value": "knowledge_assertion"},
        {"attribute_type_id": "biolink:agent_type", "value": "manual_agent"},
    ]
    graph["edges"]["other"] = {**graph["edges"]["e"], "subject": "CHEBI:1"}
    graph["nodes"]["CHEBI:1"] = dict(graph["nodes"][DRUG])
    for curie, node in graph["nodes"].items():
        node["name"] = curie
    answer["message"]["query_graph"] = {
        "nodes": {"a": {"categories": ["biolink:Disease"], "ids": [DISEASE]}, "b": {}},
        "edges": {"ab": {"subject": "a", "object": "b", "predicates": ["biolink:treats"]}},
    }
    return answer


@pytest.mark.parametrize("name", BREAKAGES)
def test_full_validation_reports_each_fault_at_its_level(direct, real, name):
    change, code = BREAKAGES[name]
    schema = f"--trapi_schema={real}/TranslatorReasonerAPI_1.5.0.yaml"
    done = direct("--teststyle=BS", "--full_validation", schema, answer=broken(faultless(), change))
    if code is None:
        assert (done.code, codes(done)) == (0, set())
    else:
        assert code in codes(done)
        assert done.code == (0 if code.startswith("warning") else 1)


def test_doubtful_test_data_is_reported_and_still_tested(direct):
    sideways = [pair("object_direction_qualifier", "sideways")]
    edge = {**EDGE, "association": "biolink:Nonsense", "qualifiers": sideways}
    assert codes(direct("--teststyle=BS", "--full_validation", edges=[edge])) >= {
        "warning.input_edge.association.unknown",
        "warning.input_edge.qualifiers.qualifier.value.unresolved",
    }
    edge = {**EDGE, "association": "biolink:ChemicalGeneInteractionAssociation"}
    assert not codes(direct("--teststyle=BS", edges=[edge]))


@pytest.mark.parametrize("version", [None, "latest"])
def test_the_one_schema_given_validates_a_reply_that_names_no_version(direct, real, version):
    flags = ["--teststyle=BS", f"--trapi_schema={real}/TranslatorReasonerAPI_1.5.0.yaml"]
    answer = faultless() | {"schema_version": version}
    assert direct(*flags, "--full_validation", answer=answer).code == 0
    answer["message"]["knowledge_graph"]["nodes"][DRUG]["name"] = 7
    done = direct(*flags, "--full_validation", answer=answer)
    assert (done.code, "critical.trapi.validation" in codes(done)) == (1, True)
    second = f"--trapi_schema={real}/TranslatorReasonerAPI_1.4.2.yaml"
    done = direct(*flags, second, answer=answer)
    assert done.code == 3 and "give --trapi_version" in done.report["reason"]


@pytest.mark.parametrize("served", [404, b"<html>Sign in</html>"])
def test_a_schema_that_cannot_be_had_leaves_no_verdict(direct, world, served):
    world.routes["/schemas/v1.5.0"] = served
    done = direct("--pass_threshold=10")
    assert (done.code, done.report["schema_not_checked"], codes(done)) == (3, 7, {NOT_CHECKED})
    assert "Give the schema of TRAPI 1.5 with --trapi_schema" in done.report["reason"]


def test_the_schema_can_be_declined_but_not_while_asking_for_validation(direct):
    flags = ["--teststyle=BS", "--trapi_schema_url=none"]
    done = direct(*flags, answer=faultless())
    assert done.code == 0 and "The TRAPI schema check did not run for 1 test" in done.out
    assert direct(*flags, "--full_validation", answer=faultless()).code == 3
    Path("schema.json").write_text(json.dumps(SCHEMA))
    newer = faultless() | {"schema_version": "1.6.0"}
    assert direct(*flags, "--trapi_schema=schema.json", answer=newer).code == 3
