import json
import os
import re
import shutil
import subprocess

import pytest

from scripts.bundle import FUNCTIONS
from tests.rig.tools import installed
from tests.support.needs import ROOT


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
def tofu_events(tofu):
    return [json.loads(line) for line in tofu("test", "-json", "-verbose").stdout.splitlines()]


@pytest.fixture(scope="session")
def deployed(tofu_events):
    """Resources by address, for each run of deployment.tftest.hcl that applies."""
    return {
        event["@testrun"]: {
            resource["address"]: resource["values"]
            for resource in event["test_state"]["values"]["root_module"]["resources"]
        }
        for event in tofu_events
        if event["type"] == "test_state"
    }
