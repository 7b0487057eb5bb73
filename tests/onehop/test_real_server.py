"""Against gandalf, a real TRAPI 1.6 server, with a graph of ours."""

import json
import subprocess
from pathlib import Path

import pytest

from regrade.suites.onehop.model import TESTS
from tests.onehop.conftest import codes, outcomes, result_file
from tests.onehop.world import DISEASE, DRUG, EDGE, PARENTS, pinned, source
from tests.rig.tools import installed

GENE = "NCBIGene:2475"
QUALIFIERS = {"object_aspect_qualifier": "activity", "object_direction_qualifier": "decreased"}
QUALIFIED = {
    **EDGE,
    "predicate": "biolink:affects",
    "object_category": "biolink:Gene",
    "object_id": GENE,
    # Gandalf does not swap subject and object in the qualifiers of an inverse query.
    "exclude_tests": ["IBNS", "ROE"],
    "qualifiers": [
        {"qualifier_type_id": f"biolink:{name}", "qualifier_value": value}
        for name, value in QUALIFIERS.items()
    ],
}
CATEGORIES = {
    "CHEBI": ["SmallMolecule", "MolecularEntity", "ChemicalEntity"],
    "MONDO": ["Disease", "DiseaseOrPhenotypicFeature", "BiologicalEntity"],
    "NCBIGene": ["Gene", "BiologicalEntity"],
}


def kgx(subject, predicate, target, **more):
    return {
        "id": f"{subject}-{target}",
        "subject": subject,
        "predicate": f"biolink:{predicate}",
        "object": target,
        "sources": [source("ctd", "primary")],
        "knowledge_level": "knowledge_assertion",
        "agent_type": "manual_agent",
        **more,
    }


TREATS = kgx(DRUG, "treats", DISEASE)
# With the transitive edges, as an ontology service has them.
REST = [kgx(child, "subclass_of", parent) for child, parent in PARENTS.items()]
REST += [kgx(each, "subclass_of", PARENTS[PARENTS[each]]) for each in (DRUG, DISEASE)]
REST += [kgx(DRUG, "affects", GENE, **QUALIFIERS), kgx(DRUG, "treats", "MONDO:0008487")]


@pytest.fixture(scope="module")
def gandalf(tmp_path_factory):
    """A function that makes the server hold these edges, and gives its URL."""
    command = [
        installed("trapi") / "bin/python",
        "-P",
        Path(__file__).with_name("gandalf_server.py"),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("gandalf"), **pipes) as process:

        def hold(edges):
            folder = tmp_path_factory.mktemp("graph")
            ids = sorted({edge[end] for edge in edges for end in ("subject", "object")})
            nodes = [
                {"id": each, "category": [f"biolink:{c}" for c in CATEGORIES[each.split(":")[0]]]}
                for each in ids
            ]
            for name, rows in (("nodes", nodes), ("edges", edges)):
                (folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
            print(folder, file=process.stdin, flush=True)
            assert process.stdout.readline() == "loaded\n"
            return f"http://127.0.0.1:{port}"

        try:
            port = int(process.stdout.readline())
            yield hold
        finally:
            process.terminate()


@pytest.fixture
def ask(gandalf, onehop, real):
    """Runs the tests of both edges. The server is also the ontology."""

    def run(graph, *flags, edges=(EDGE, QUALIFIED)):
        url = gandalf(graph)
        Path("kp.json").write_text(json.dumps({"infores": "tiny", "edges": edges}))
        # A one-hop reply of 1.6 has the shape of 1.5, the newest schema among the data.
        schema = [
            "--trapi_version",
            "1.5",
            "--trapi_schema",
            real / "TranslatorReasonerAPI_1.5.0.yaml",
        ]
        target = ["--test_data", "kp.json", "--url", url, "--ontology_url", f"{url}/query"]
        return onehop(*target, *schema, *flags)

    return run


QUALIFIED_OUTCOMES = {
    test: "skipped" if code in QUALIFIED["exclude_tests"] else "passed"
    for test, code in TESTS.items()
}


def test_all_seven_tests_pass(ask):
    done = ask([TREATS, *REST], "--full_validation")
    assert outcomes(done, "KP/tiny", 0) == dict.fromkeys(TESTS, "passed")
    assert outcomes(done, "KP/tiny", 1) == QUALIFIED_OUTCOMES
    assert (done.code, done.report["schema_not_checked"]) == (0, 0)
    assert codes(done) == {
        "warning.knowledge_graph.node.name.missing",
        "warning.query_graph.edge.predicate.non_canonical",
    }
    sent = result_file(done, "KP/tiny/tiny-0")["results"]
    assert pinned(sent["raise_subject_entity"]["request"]) == ("a", PARENTS[DRUG])
    assert pinned(sent["raise_object_entity"]["request"]) == ("b", PARENTS[DISEASE])


def test_removing_the_edge_fails_its_seven_tests_and_no_other(ask):
    done = ask(REST)
    assert done.code == 1
    assert outcomes(done, "KP/tiny", 0) == dict.fromkeys(TESTS, "failed")
    assert outcomes(done, "KP/tiny", 1) == QUALIFIED_OUTCOMES


def test_removing_its_primary_source_fails_its_seven_tests_and_no_other(ask):
    done = ask([{**TREATS, "sources": [source("ctd")]}, *REST])
    assert outcomes(done, "KP/tiny", 0) == dict.fromkeys(TESTS, "failed")
    assert outcomes(done, "KP/tiny", 1) == QUALIFIED_OUTCOMES
    errors = result_file(done, "KP/tiny/recommendations")["errors"]
    assert list(errors) == ["error.knowledge_graph.edge.provenance.missing_primary"]


def test_its_meta_knowledge_graph_gives_a_template(gandalf, cli):
    assert cli("onehop", "--template", gandalf([TREATS, *REST])).code == 0
    edges = json.loads(Path("kp.json").read_text())["edges"]
    blank = {**EDGE, "subject_id": "", "object_id": ""}
    assert blank in [{tag: edge[tag] for tag in EDGE} for edge in edges]


def test_as_an_ara_it_honours_the_constraint_on_the_kp(ask):
    Path("ara.json").write_text(json.dumps({"infores": "tiny", "KPs": ["infores:tiny"]}))
    for named, status in (("infores:tiny", "passed"), ("infores:other", "failed")):
        graph = [{**TREATS, "knowledge_source": named}, *REST]
        done = ask(graph, "--test_data", "ara.json", edges=[EDGE])
        assert outcomes(done, "ARA/tiny/tiny") == dict.fromkeys(TESTS, status)
