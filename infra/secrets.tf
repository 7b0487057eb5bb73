# No secret's value passes through Terraform, so none is in its state.

locals {
  # deploy.sh creates this one: start cannot be deployed until it has a value.
  database_url_secret = "regrade-database-url"

  grader_secrets = toset(flatten(values(var.allowed_hosts)))
}

# start is pinned to the version that is newest at deployment, so all its instances agree.
data "google_secret_manager_secret_version" "database_url" {
  secret            = local.database_url_secret
  fetch_secret_data = false
}

resource "google_secret_manager_secret_iam_member" "database_url" {
  secret_id = local.database_url_secret
  role      = "roles/secretmanager.secretAccessor"
  member    = local.member.start
}

resource "google_secret_manager_secret" "grader" {
  for_each = local.grader_secrets

  secret_id = each.key

  replication {
    user_managed {
      replicas {
        location = var.region
      }
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_secret_manager_secret_iam_binding" "grader" {
  for_each = local.grader_secrets

  secret_id = google_secret_manager_secret.grader[each.key].secret_id
  role      = "roles/secretmanager.secretAccessor"
  members   = [local.member.start, local.member.worker]
}
