locals {
  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"

  subscribers = { records = "worker", finished = "aggregator" }

  publishers = {
    records      = [local.member.start, local.member.worker]
    finished     = [local.member.start, local.member.worker, local.member.aggregator]
    dead-letters = [local.pubsub_agent]
  }
}

resource "google_pubsub_topic" "this" {
  for_each = toset(["records", "finished", "dead-letters"])

  name = "regrade-${each.key}"

  # Messages hold students' work.
  message_storage_policy {
    allowed_persistence_regions = [var.region]
  }

  depends_on = [google_project_service.api]
}

resource "google_pubsub_topic_iam_binding" "publishers" {
  for_each = local.publishers

  topic   = google_pubsub_topic.this[each.key].name
  role    = "roles/pubsub.publisher"
  members = each.value
}

resource "google_pubsub_subscription" "push" {
  for_each = local.subscribers

  name  = "regrade-${each.key}"
  topic = google_pubsub_topic.this[each.key].id
  # One push is outstanding per ordering key: this is what holds a run to its max_concurrency.
  enable_message_ordering = true
  ack_deadline_seconds    = local.ack_deadline
  # All of a run's messages are published as it starts. 31 days is Pub/Sub's maximum.
  message_retention_duration = "${min(31, var.retention_days) * 24 * 3600}s"

  push_config {
    push_endpoint = local.url[each.value]
    oidc_token {
      service_account_email = local.email.push
      audience              = local.url[each.value]
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "120s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.this["dead-letters"].id
    max_delivery_attempts = 10
  }

  # By default a subscription is deleted after 31 idle days, such as a summer break.
  expiration_policy {
    ttl = ""
  }
}

# A topic with no subscription drops what it is sent.
resource "google_pubsub_subscription" "dead_letters" {
  name  = "regrade-dead-letters"
  topic = google_pubsub_topic.this["dead-letters"].id

  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_subscription_iam_member" "forward_dead_letters" {
  for_each = local.subscribers

  subscription = google_pubsub_subscription.push[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
}

resource "google_service_account_iam_member" "sign_pushes" {
  service_account_id = local.account_name.push
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
}
