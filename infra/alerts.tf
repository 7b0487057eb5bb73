locals {
  alerts = {
    not_passed = {
      title = "regrade: a nightly run did not pass"
      filter = [
        "resource.type=\"cloud_run_revision\"",
        "resource.labels.service_name=~\"^regrade-\"",
        "jsonPayload.event=\"run_finished\"",
        "jsonPayload.trigger=\"scheduler\"",
        "NOT jsonPayload.verdict=\"passed\"",
      ]
      labels = { run_id = "EXTRACT(jsonPayload.run_id)", verdict = "EXTRACT(jsonPayload.verdict)" }
      advice = "See what changed with `GCP_PROJECT_ID=${var.project_id} FIRESTORE_DATABASE='${var.firestore_database}' regrade analyze --run_id $${log.extracted_label.run_id}`."
    }
    # A refused request makes no run, and without the sweep a stalled run never finishes.
    # Either would otherwise look like a quiet night.
    not_called = {
      title = "regrade: a scheduled call failed"
      filter = [
        "resource.type=\"cloud_scheduler_job\"",
        "resource.labels.job_id=~\"^regrade-\"",
        "severity>=ERROR",
      ]
      labels = { job = "EXTRACT(resource.labels.job_id)" }
      advice = "Read the logs of regrade-start for a nightly job, or regrade-aggregator for the sweep."
    }
  }

  channels = concat([for channel in google_monitoring_notification_channel.email : channel.name], var.alert_channels)
}

resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  display_name = "regrade: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }
  depends_on   = [google_project_service.api]
}

resource "google_monitoring_alert_policy" "this" {
  for_each = local.alerts

  display_name          = each.value.title
  combiner              = "OR"
  notification_channels = local.channels

  conditions {
    display_name = each.value.title
    condition_matched_log {
      filter = join(" AND ", each.value.filter)
      # Each set of labels is its own incident, so one grader's failure cannot hide another's.
      label_extractors = each.value.labels
    }
  }

  documentation {
    content = each.value.advice
  }

  alert_strategy {
    auto_close = "1800s"
    notification_rate_limit {
      period = "300s"
    }
  }

  depends_on = [google_project_service.api]
}
