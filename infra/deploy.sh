#!/usr/bin/env bash
# Deploys the current commit: prepares what Terraform cannot make for itself, then has Cloud Build
# test, package and apply. Safe to run again. Needs git, and gcloud signed in as a project owner.
set -euo pipefail

fail() {
  echo "deploy: $1" >&2
  exit 2
}

[ $# -eq 1 ] && [[ $1 =~ ^[a-z][a-z0-9-]{4,28}[a-z0-9]$ ]] || fail "usage: infra/deploy.sh PROJECT_ID"
cd "$(dirname "${BASH_SOURCE[0]}")/.."
settings=infra/terraform.tfvars
[ -f "$settings" ] || fail "copy $settings.example to $settings and edit it"
command -v gcloud >/dev/null || fail "install the Google Cloud CLI, then run: gcloud auth login"
git diff --quiet HEAD || fail "commit your changes first: only what is committed is deployed"

project=$1
deployer=regrade-deployer@$project.iam.gserviceaccount.com
state_bucket=gs://$project-regrade-state
database_secret=regrade-database-url
deployer_roles=(
  artifactregistry.admin cloudfunctions.admin cloudscheduler.admin compute.networkAdmin
  datastore.owner iam.serviceAccountAdmin iam.serviceAccountUser iam.workloadIdentityPoolAdmin
  logging.configWriter logging.logWriter monitoring.editor pubsub.admin
  resourcemanager.projectIamAdmin run.admin secretmanager.admin serviceusage.serviceUsageAdmin
  storage.admin vpcaccess.admin
)
export CLOUDSDK_CORE_PROJECT=$project

exists() { gcloud "$@" >/dev/null 2>&1; }

# A new account takes up to a minute to be known to the rest of Google Cloud.
patiently() {
  for pause in 5 10 20 30; do
    "$@" && return
    sleep "$pause"
  done
  "$@"
}

gcloud services enable \
  {cloudbuild,cloudresourcemanager,iam,pubsub,secretmanager,serviceusage,storage}.googleapis.com
# Pub/Sub's agent is otherwise made on first use, which is after Terraform grants it roles.
gcloud beta services identity create --service=pubsub.googleapis.com

if ! exists secrets versions describe latest --secret="$database_secret"; then
  read -rsp "PostgreSQL URL of the submission history (not shown): " database_url || true
  echo >&2
  [[ $database_url == postgres* ]] || fail "expected postgresql://USER:PASSWORD@HOST/DATABASE"
  exists secrets describe "$database_secret" || gcloud secrets create "$database_secret"
  printf %s "$database_url" | gcloud secrets versions add "$database_secret" --data-file=-
fi

if ! exists storage buckets describe "$state_bucket"; then
  gcloud storage buckets create "$state_bucket" --uniform-bucket-level-access --public-access-prevention
  gcloud storage buckets update "$state_bucket" --versioning
fi

exists iam service-accounts describe "$deployer" ||
  gcloud iam service-accounts create regrade-deployer --display-name="regrade: applies Terraform"
granted=$(gcloud projects get-iam-policy "$project" --flatten=bindings \
  --filter="bindings.members:serviceAccount:$deployer" --format="value(bindings.role)")
new_roles=false
for role in "${deployer_roles[@]}"; do
  grep -qxF "roles/$role" <<<"$granted" && continue
  patiently gcloud projects add-iam-policy-binding "$project" --member="serviceAccount:$deployer" \
    --role="roles/$role" --condition=None --format=none
  new_roles=true
done
if $new_roles; then
  # The build reads its source as the deployer, as soon as it is submitted.
  echo "deploy: waiting two minutes for the new roles to spread" >&2
  sleep 120
fi

# An archive of the commit, so that no .env, report or local run is ever uploaded.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git archive --output="$scratch/source.tar.gz" --prefix=infra/ --add-file="$settings" --prefix= HEAD
gcloud beta builds submit "$scratch/source.tar.gz" --config=cloudbuild.yaml \
  --service-account="projects/$project/serviceAccounts/$deployer"
