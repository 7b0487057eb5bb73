"""Terraform against the real provider's schema, with its calls mocked."""

import re

import pytest


@pytest.mark.parametrize("command", ["validate", "fmt -check -diff -recursive"])
def test_the_configuration_is_valid_and_formatted(tofu, command):
    result = tofu(*command.split(), "-no-color")
    assert result.returncode == 0, result.stdout + result.stderr


def test_terraforms_own_tests_pass(tofu_events):
    assert [e["diagnostic"] for e in tofu_events if e["type"] == "diagnostic"] == []
    assert tofu_events[-1]["test_summary"]["status"] == "pass"
    assert tofu_events[-1]["test_summary"]["passed"] >= 4


def grants(resources):
    """{account: {"role on resource"}} over every IAM resource there is."""
    targets = ("service", "bucket", "topic", "subscription", "secret_id", "repository")
    held = {}
    for address, grant in resources.items():
        if not re.search(r"_iam_(member|binding|policy)\.", address):
            continue
        if "service_account_id" in grant:
            target = grant["service_account_id"].rpartition("/")[2].partition("@")[0]
        else:
            target = next((grant[key] for key in targets if key in grant), "the project")
        if grant["condition"]:
            target = grant["condition"][0]["title"]
        for member in grant.get("members") or [grant["member"]]:
            account = re.match(r"serviceAccount:[\w-]+|\w+", member)[0].rpartition(":")[2]
            held.setdefault(account, set()).add(f"{grant['role'][len('roles/') :]} on {target}")
    return held


def test_every_account_holds_exactly_these_roles(deployed):
    firestore = "datastore.user on regrade database only"
    function = {
        firestore,
        "storage.objectUser on example-regrade-runs",
        "pubsub.publisher on regrade-finished",
    }
    replaying = {
        "pubsub.publisher on regrade-records",
        "secretmanager.secretAccessor on grader-api-key",
    }
    caller = {firestore, "run.invoker on regrade-start"}
    assert grants(deployed["every_option"]) == {
        "regrade-start": function
        | replaying
        | {"secretmanager.secretAccessor on regrade-database-url"},
        "regrade-worker": function | replaying,
        "regrade-aggregator": function,
        "regrade-push": {"run.invoker on regrade-worker", "run.invoker on regrade-aggregator"},
        "regrade-scheduler": {"run.invoker on regrade-start", "run.invoker on regrade-aggregator"},
        "regrade-build": {
            "artifactregistry.writer on regrade",
            "logging.logWriter on the project",
            "storage.objectViewer on example-regrade-source",
            "storage.objectViewer on function sources only",
        },
        "service-1234": {
            "iam.serviceAccountTokenCreator on regrade-push",
            "pubsub.publisher on regrade-dead-letters",
            "pubsub.subscriber on regrade-records",
            "pubsub.subscriber on regrade-finished",
        },
        "regrade-github": caller,
        "group": caller | {"storage.objectViewer on example-regrade-runs"},
        "principalSet": {"iam.workloadIdentityUser on regrade-github"},
    }
