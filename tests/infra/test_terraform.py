"""Terraform against the real provider's schema, with its calls mocked."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.rig.tools import installed
from tests.support.needs import ROOT

FUNCTIONS = ("start", "worker", "aggregator")


@pytest.fixture(scope="module")
def tofu(tmp_path_factory):
    """Runs OpenTofu in a copy of infra/ that has the example's settings and no network."""
    checkers, scratch = installed("checkers") / "env", tmp_path_factory.mktemp("terraform")
    infra = scratch / "infra"
    shutil.copytree(ROOT / "infra", infra, ignore=shutil.ignore_patterns(".terraform*", "*.tfvars"))
    shutil.copy(infra / "terraform.tfvars.example", infra / "terraform.tfvars")
    (scratch / "build/functions").mkdir(parents=True)
    for name in FUNCTIONS:
        (scratch / f"build/functions/{name}.zip").write_text(name)
    (scratch / "rc").write_text(
        f'provider_installation {{\n filesystem_mirror {{ path = "{scratch}/mirror" }}\n}}\n'
    )
    environment = {"PATH": os.environ["PATH"], "TF_CLI_CONFIG_FILE": str(scratch / "rc")}

    def run(*words):
        command = [checkers / "bin/tofu", *words]
        return subprocess.run(command, cwd=infra, env=environment, capture_output=True, text=True)

    # A mirror is laid out by the provider's full address, whose first part only tofu knows.
    (scratch / "probe").mkdir()
    (scratch / "probe/main.tf").write_text('provider "google" {}')
    address = re.search(r"provider\[(.+?)\]", run("-chdir=../probe", "providers").stdout)[1]
    [provider] = checkers.glob("plugins/*/hashicorp/google")
    shutil.copytree(provider, scratch / "mirror" / address, copy_function=os.symlink)
    initialised = run("init", "-backend=false", "-no-color")
    assert initialised.returncode == 0, initialised.stderr
    return run


@pytest.fixture(scope="module")
def test_events(tofu):
    return [json.loads(line) for line in tofu("test", "-json", "-verbose").stdout.splitlines()]


@pytest.fixture(scope="module")
def deployed(test_events):
    """Resources by address, for each run of deployment.tftest.hcl that applies."""
    return {
        event["@testrun"]: {
            resource["address"]: resource["values"]
            for resource in event["test_state"]["values"]["root_module"]["resources"]
        }
        for event in test_events
        if event["type"] == "test_state"
    }


@pytest.mark.parametrize("command", ["validate", "fmt -check -diff -recursive"])
def test_the_configuration_is_valid_and_formatted(tofu, command):
    result = tofu(*command.split(), "-no-color")
    assert result.returncode == 0, result.stdout + result.stderr


def test_terraforms_own_tests_pass(test_events):
    assert [e["diagnostic"] for e in test_events if e["type"] == "diagnostic"] == []
    assert test_events[-1]["test_summary"]["status"] == "pass"
    assert test_events[-1]["test_summary"]["passed"] >= 4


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
    caller = {
        firestore,
        "run.invoker on regrade-start",
        "storage.objectViewer on example-regrade-runs",
    }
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
        "group": caller,
        "principalSet": {"iam.workloadIdentityUser on regrade-github"},
    }
