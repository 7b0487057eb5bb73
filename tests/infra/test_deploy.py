"""deploy.sh against a gcloud that only records its calls, and the build that it submits."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from tests.support.needs import ROOT

DATABASE_URL = "postgresql://reader:p$ss w0rd@127.0.0.1/marks"
RECORDING_GCLOUD = """#!/bin/sh
echo "$*" >> "$RECORD/calls"
case "$*" in
  *" describe "*) [ -n "$PREPARED" ] ;;
  *get-iam-policy*) [ -z "$PREPARED" ] || sed -n 's/.*--role=\\([^ ]*\\).*/\\1/p' "$RECORD/first" ;;
  *"versions add"*) cat > "$RECORD/secret" ;;
  *"builds submit"*) cp "$4" "$RECORD/source.tar.gz" ;;
esac
"""


@pytest.fixture
def deploy(tmp_path):
    Path("bin").mkdir()
    Path("bin/gcloud").write_text(RECORDING_GCLOUD)
    Path("bin/gcloud").chmod(0o755)
    Path("checkout/infra").mkdir(parents=True)
    shutil.copy(ROOT / "infra/deploy.sh", "checkout/infra")
    Path("checkout/README.md").write_text("committed")
    environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "RECORD": str(tmp_path)}
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm t"
    subprocess.run(commit, shell=True, cwd="checkout", env=environment, check=True)
    Path("checkout/.env").write_text("DB_PASSWORD=local")
    Path("checkout/infra/terraform.tfvars").write_text("")

    def run(project="marks-project", typed=DATABASE_URL, **more):
        command = ["checkout/infra/deploy.sh", project]
        return subprocess.run(
            command, input=f"{typed}\n", env=environment | more, capture_output=True, text=True
        )

    return run


def test_a_first_deployment_prepares_the_project_and_a_second_only_builds(deploy):
    first = deploy()
    assert first.returncode == 0, first.stderr
    calls = Path("calls").rename("first").read_text()
    assert Path("secret").read_text() == DATABASE_URL
    assert "w0rd" not in calls + first.stdout + first.stderr
    assert "buckets create gs://marks-project-regrade-state " in calls
    with tarfile.open("source.tar.gz") as source:
        files = {member.name for member in source if member.isfile()}
    assert files == {"README.md", "infra/deploy.sh", "infra/terraform.tfvars"}

    assert deploy(typed="", PREPARED="yes").returncode == 0
    calls = Path("calls").read_text().splitlines()
    changes = [call for call in calls if "describe" not in call and "get-iam" not in call]
    assert [" ".join(call.split()[:2]) for call in changes] == [
        "services enable",
        "beta services",
        "beta builds",
    ]


@pytest.mark.parametrize(
    ("spoil", "options", "complaint"),
    [
        (lambda: None, {"project": "--quiet"}, "usage"),
        (lambda: None, {"typed": ""}, "postgresql://"),
        (lambda: Path("checkout/infra/terraform.tfvars").unlink(), {}, "tfvars.example"),
        (lambda: Path("checkout/README.md").write_text("edited"), {}, "commit your changes"),
    ],
)
def test_nothing_is_built_after_a_mistake(deploy, spoil, options, complaint):
    spoil()
    result = deploy(**options)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert not Path("source.tar.gz").exists()


def test_the_build_fits_cloud_builds_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.cloudbuild"]
    result = subprocess.run([*check, ROOT / "cloudbuild.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_build_deploys_only_after_the_tests_pass():
    steps = yaml.safe_load((ROOT / "cloudbuild.yaml").read_text())["steps"]
    assert [step["id"] for step in steps] == ["test", "package", "init", "deploy"]
    assert not any(step.keys() & {"waitFor", "allowFailure", "allowExitCodes"} for step in steps)
