# Each account's roles are granted beside the resource that they are on.

locals {
  accounts = merge(
    {
      start      = "samples history and publishes records"
      worker     = "replays records"
      aggregator = "closes runs and writes reports"
      push       = "Pub/Sub pushes as this account"
      scheduler  = "Scheduler calls as this account"
      build      = "builds the functions' images"
    },
    var.github == null ? {} : { github = "GitHub workflows act as this account" },
  )

  # Spelt out, not read back from the service, so that a plan shows who is granted what.
  email        = { for name, account in google_service_account.this : name => "${account.account_id}@${var.project_id}.iam.gserviceaccount.com" }
  member       = { for name, email in local.email : name => "serviceAccount:${email}" }
  account_name = { for name, email in local.email : name => "projects/${var.project_id}/serviceAccounts/${email}" }

  callers = merge(
    { for operator in var.operators : operator => operator },
    var.github == null ? {} : { github = local.member.github },
  )
}

resource "google_service_account" "this" {
  for_each = local.accounts

  account_id   = "regrade-${each.key}"
  display_name = "regrade: ${each.value}"
  depends_on   = [google_project_service.api]
}
