"""Each service is tested under the Biolink release that it declares."""

import json
from pathlib import Path

import pytest

from tests.onehop.conftest import result_file
from tests.onehop.world import EDGE, holding, reply

CURES = {**EDGE, "predicate": "biolink:cures"}
# As many real releases do, it starts a description with a tab. One has text for a usage.
OLD_MODEL = b"""
version: 3.0.3
classes:
  small molecule:
    description: >-
      \tA molecule.
  disease:
    slot_usage: {description: text}
slots:
  related to:
  cures: {is_a: related to}
  treats: {is_a: related to}
"""


def declaring(version, edge=EDGE):
    return {**reply(edge), "biolink_version": version}


def test_a_release_comes_from_a_path_or_is_fetched_once(direct, world):
    def run(*flags):
        return direct("--teststyle=BS", *flags, edges=[CURES])

    Path("model.yaml").write_bytes(OLD_MODEL)
    assert run("--biolink_model=model.yaml").report["biolink_version"] == "3.0.3"
    assert "is Biolink 3.0.3" in run("--biolink_model=model.yaml", "--biolink_version=4.1").err
    assert run("--biolink_version=3.0.3").code == 3
    path = world.release("3.0.3", OLD_MODEL)
    assert [run("--biolink_version=3.0.3").code for _ in range(2)] == [0, 0]
    assert len(world.asked[path]) == 2


def test_a_release_goes_by_its_tag_but_one_file_is_not_every_release(direct, world):
    path = world.release("3.2.1", OLD_MODEL)
    flags = ["--teststyle=BS", "--biolink_version=3.2.1"]
    assert direct(*flags).report["biolink_version"] == "3.2.1"
    done = direct(*flags, f"--biolink_url={world.url}{path}")
    assert done.code == 3 and "is Biolink 3.0.3, not 3.2.1" in done.out


def test_a_predicate_that_its_release_leaves_outside_the_hierarchy_is_tested(direct, world):
    """As 4.1.6 leaves `treats`."""
    outside = b"treats: {mixin: true}\n  treated by: {inverse: treats}"
    world.release("4.1.6", OLD_MODEL.replace(b"treats: {is_a: related to}", outside))
    done = direct("--teststyle=BS,IBNS", "--biolink_version=4.1.6")
    assert (done.code, done.report["passed"]) == (0, 2)


def test_each_service_is_tested_under_its_own_release(registered, world):
    world.release("3.0.3", OLD_MODEL)
    world.kp("old", [CURES])
    world.kp("new")
    world.declare("old", "3.0.3")
    done = registered("--teststyle=BS,RPBS")
    assert (done.code, done.report["passed"]) == (0, 4)
    summary = result_file(done, "test_run_summary")["KP"]
    assert summary["old"]["biolink_version"] == "3.0.3" != summary["new"]["biolink_version"]
    assert "biolink:related_to" in json.dumps(world.asked["/old/query"])
    assert registered("--teststyle=BS", "--biolink_version=4.4").report["skipped"] == 1


def test_the_real_file_keeps_the_edges_that_its_release_still_had(registered, world, real):
    """Of the file's terms, the real 3.0.3 lacks only these two."""
    edges = json.loads((real / "kp_sri_reference_kg.json").read_text())["edges"]
    lacking = {"biolink:ChemicalSubstance", "biolink:has_attribute"}

    def names(*tags):
        terms = {edge[tag] for edge in edges for tag in tags} - lacking
        return [term.removeprefix("biolink:") for term in terms]

    slots = {name: {"is_a": "related to"} for name in names("predicate")} | {"related to": None}
    classes = dict.fromkeys(names("subject_category", "object_category"))
    world.release("3.0.3", {"version": "3.0.3", "classes": classes, "slots": slots})
    world.register(
        "kp1",
        world.publish("/kp.json", {"edges": edges}),
        [("production", world.service("kp1", holding([])))],
    )
    world.declare("kp1", "3.0.3")
    tested = result_file(registered(), "KP/kp1/resource_summary")["test_edges"].values()
    results = [result["validation"] for edge in tested for result in edge["results"].values()]
    skips = {"error.biolink.model.noncompliance", "info.excluded"}
    kept = [each for each in results if skips.isdisjoint([*each["errors"], *each["information"]])]
    assert len(kept) == 262


@pytest.mark.parametrize(
    ("declared", "served"), [("3.0.3", 404), ("3.0.3", b"<html>"), ("../latest", OLD_MODEL)]
)
def test_a_release_that_cannot_be_had_leaves_no_verdict(registered, world, declared, served):
    world.release("3.0.3", served)
    world.kp("old")
    world.kp("new")
    world.declare("old", declared)
    done = registered("--teststyle=BS")
    assert (done.code, done.report["passed"]) == (3, 1)
    assert "--biolink_model FILE" in done.report["reason"]
    assert not world.asked["/old/query"]
    alone = registered("--teststyle=BS", "--kp_id=old")
    assert alone.code == 3 and "--biolink_model FILE" in alone.out
    Path("model.yaml").write_bytes(OLD_MODEL)
    assert registered("--teststyle=BS", "--biolink_model=model.yaml").code == 0


def test_without_a_registry_the_reply_declares_the_release(direct, world):
    done = direct("--teststyle=BS", answer=declaring("3.0.3"))
    assert done.code == 3 and "--biolink_model FILE" in done.out
    world.release("3.0.3", OLD_MODEL)
    done = direct("--teststyle=BS", answer=declaring("3.0.3"))
    assert (done.code, done.report["biolink_version"]) == (0, "3.0.3")
    # It is a kind of `treats` only since Biolink 4.
    newer = declaring("3.0.3", {**EDGE, "predicate": "biolink:ameliorates_condition"})
    assert direct("--teststyle=BS", answer=newer).code == 1


@pytest.mark.parametrize(("tests", "edges"), [("BS", [CURES] + [EDGE] * 9), ("BS,RPBS", [EDGE])])
def test_tests_that_were_chosen_under_another_release_give_no_verdict(direct, world, tests, edges):
    world.release("3.0.3", OLD_MODEL)
    done = direct("--teststyle", tests, edges=edges, answer=declaring("3.0.3"))
    assert done.code == 3 and "give --biolink_version 3.0.3" in done.report["reason"]


def test_a_resumed_run_keeps_the_declared_release(registered, world, cli):
    world.release("3.0.3", OLD_MODEL)
    world.kp("old", [CURES])
    world.declare("old", "3.0.3")
    world.service("old", holding([]))
    stopped = registered("--teststyle=BS,BO,RPBS", "--max_error_threshold=1", "--max_concurrency=1")
    assert stopped.report["not_run"] == 2
    world.service("old", holding([CURES]))
    assert cli("resume").report["passed"] == 2


def test_full_validation_needs_the_files_that_a_release_imports(direct, world):
    importing = OLD_MODEL + b"imports: [linkml:types, attributes]\n"
    attributes = b"slots: {chembl prodrug: }"
    flags = ["--teststyle=BS", "--full_validation"]
    Path("model.yaml").write_bytes(importing)
    assert direct("--teststyle=BS", "--biolink_model=model.yaml").code == 0
    assert "needs the attributes.yaml" in direct(*flags, "--biolink_model=model.yaml").err

    world.release("4.3.3", importing)
    answer = declaring("4.3.3")
    edge = answer["message"]["knowledge_graph"]["edges"]["e"]
    edge["attributes"] = [{"attribute_type_id": "biolink:chembl_prodrug", "value": True}]
    assert direct(*flags, answer=answer).code == 3
    world.routes["/biolink/v4.3.3/attributes.yaml"] = attributes
    advice = result_file(direct(*flags, answer=answer), "KP/kp1/recommendations")
    place = "knowledge_graph.edge.attribute.type_id"
    assert f"warning.{place}.not_association_slot" in advice["warnings"]
