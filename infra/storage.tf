resource "google_storage_bucket" "runs" {
  name                        = "${var.project_id}-regrade-runs"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  lifecycle_rule {
    condition {
      age = var.retention_days
    }
    action {
      type = "Delete"
    }
  }

  # Otherwise deleted files are kept, and billed, for another week.
  soft_delete_policy {
    retention_duration_seconds = 0
  }

  depends_on = [google_project_service.api]
}

resource "google_storage_bucket_iam_member" "functions" {
  for_each = local.functions

  bucket = google_storage_bucket.runs.name
  role   = "roles/storage.objectUser"
  member = local.member[each.key]
}

# For the links to reports. Programs download them through start.
resource "google_storage_bucket_iam_member" "operators" {
  for_each = var.operators

  bucket = google_storage_bucket.runs.name
  role   = "roles/storage.objectViewer"
  member = each.value
}
