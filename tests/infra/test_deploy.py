"""deploy.sh and apply.sh against tools that only record their calls, and the build between."""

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
RECORDING_TERRAFORM = """#!/bin/sh
echo "$*" >> "$RECORD/calls"
case "$1" in
  state) [ -n "$STATE" ] && echo "$STATE" ;;
  plan) [ -z "$MISTAKE" ] ;;
  apply) [ "$(grep -c ^apply "$RECORD/calls")" -gt "${REFUSALS:-0}" ] ;;
esac
"""
RECORDING_SLEEP = '#!/bin/sh\necho "sleep $1" >> "$RECORD/calls"\n'


@pytest.fixture
def environment(tmp_path):
    tools = {"gcloud": RECORDING_GCLOUD, "terraform": RECORDING_TERRAFORM, "sleep": RECORDING_SLEEP}
    Path("bin").mkdir()
    for name, script in tools.items():
        Path("bin", name).write_text(script)
        Path("bin", name).chmod(0o755)
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "RECORD": str(tmp_path)}


@pytest.fixture
def deploy(environment):
    Path("checkout/infra").mkdir(parents=True)
    shutil.copy(ROOT / "infra/deploy.sh", "checkout/infra")
    Path("checkout/README.md").write_text("committed")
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
    assert "sleep 120\nbeta builds submit" in calls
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


@pytest.fixture
def apply(environment):
    """Runs the build's last step. Returns its exit code, and each apply's target or each pause."""

    def run(**situation):
        step = yaml.safe_load((ROOT / "cloudbuild.yaml").read_text())["steps"][-1]
        command, folder = [step["entrypoint"], *step["args"]], ROOT / step["dir"]
        done = subprocess.run(command, cwd=folder, env=environment | situation)
        steps = []
        for call in Path("calls").read_text().splitlines():
            if call.startswith("apply"):
                assert "-auto-approve" in call and "-var=project_id=" in call
                steps.append(call.partition("-target=")[2] or "everything")
            elif call.startswith("sleep"):
                steps.append(call)
        return done.returncode, steps

    return run


def test_a_first_apply_waits_for_roles_and_makes_one_function_alone(apply):
    one = 'google_cloudfunctions2_function.this["aggregator"]'
    assert apply() == (0, ["terraform_data.ready_to_build", "sleep 120", one, "everything"])


@pytest.mark.parametrize(
    ("refusals", "code", "pauses"), [(0, 0, []), (2, 0, [60, 120]), (9, 1, [60, 120, 240])]
)
def test_a_later_apply_is_one_step_tried_a_few_times(apply, refusals, code, pauses):
    state = 'google_cloudfunctions2_function.this["start"]'
    retries = [step for pause in pauses for step in (f"sleep {pause}", "everything")]
    assert apply(STATE=state, REFUSALS=str(refusals)) == (code, ["everything", *retries])


def test_a_mistake_in_the_settings_applies_nothing(apply):
    assert apply(MISTAKE="yes") == (1, [])
