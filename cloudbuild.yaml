# Tests, packages and deploys. infra/deploy.sh prepares the project and submits this build.
steps:
  - id: test
    name: python:3.13-bookworm
    # What the functions run, with the bundles themselves on local servers.
    entrypoint: make
    args: [test, "ARGS=tests/engine tests/contract tests/replay tests/cloud tests/released"]

  - id: package
    name: python:3.13-bookworm
    entrypoint: .venv/bin/python
    args: [scripts/bundle.py, build/functions]

  - id: init
    name: hashicorp/terraform:1.15.5
    dir: infra
    args: [init, -input=false, "-backend-config=bucket=${PROJECT_ID}-regrade-state"]

  - id: deploy
    name: hashicorp/terraform:1.15.5
    dir: infra
    entrypoint: sh
    args: [apply.sh, "-var=project_id=${PROJECT_ID}"]

# The first deployment waits for each of Firestore's indexes and expiry policies.
timeout: 10800s
options:
  # A build that runs as its own account has to say where its logs go.
  logging: CLOUD_LOGGING_ONLY
