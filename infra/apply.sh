#!/bin/sh
# Applies the Terraform in this folder, after `terraform init`. Its arguments go to each plan.
set -eu

# A new account, role or API takes about two minutes to reach all of Google Cloud, and at times
# seven. Until then calls that need it are refused, and the provider does not try them again.
apply() {
  for pause in 60 120 240; do
    terraform apply -input=false -auto-approve -lock-timeout=20m "$@" && return
    echo "apply: trying again in $pause seconds" >&2
    sleep "$pause"
  done
  terraform apply -input=false -auto-approve -lock-timeout=20m "$@"
}

# A mistake in the settings is told at once, not after every pause.
terraform plan -input=false -lock-timeout=20m "$@" >/dev/null

if ! terraform state list | grep -q '^google_cloudfunctions2_function\.'; then
  apply "$@" -target=terraform_data.ready_to_build
  echo "apply: waiting two minutes for the new roles to spread" >&2
  sleep 120
  # A region's first function makes Google's source bucket. Of several at once, all but one fail.
  apply "$@" -target='google_cloudfunctions2_function.this["aggregator"]'
fi
apply "$@"
