resource "google_iam_workload_identity_pool" "github" {
  count = var.github == null ? 0 : 1

  workload_identity_pool_id = "regrade-github"
  depends_on                = [google_project_service.api]
}

resource "google_iam_workload_identity_pool_provider" "github" {
  count = var.github == null ? 0 : 1

  workload_identity_pool_id          = google_iam_workload_identity_pool.github[0].workload_identity_pool_id
  workload_identity_pool_provider_id = "github"

  # Ids, not names: anyone can register a name that its owner has given up.
  attribute_condition = "assertion.repository_owner_id == \"${var.github.owner_id}\""
  attribute_mapping = {
    # Not `sub`: it names the branch, and Google refuses a subject over 127 bytes.
    "google.subject"          = "assertion.repository_id + \"/\" + assertion.run_id"
    "attribute.repository_id" = "assertion.repository_id"
  }

  oidc {
    issuer_uri = "https://token.actions.githubusercontent.com"
  }
}

resource "google_service_account_iam_binding" "github" {
  count = var.github == null ? 0 : 1

  service_account_id = local.account_name.github
  role               = "roles/iam.workloadIdentityUser"
  members = [
    for id in var.github.repository_ids :
    "principalSet://iam.googleapis.com/${google_iam_workload_identity_pool.github[0].name}/attribute.repository_id/${id}"
  ]
}
