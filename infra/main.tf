terraform {
  required_version = ">= 1.11"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }

  # The bucket is given to `init`; see cloudbuild.yaml.
  backend "gcs" {
    prefix = "regrade"
  }
}

provider "google" {
  project        = var.project_id
  region         = var.region
  default_labels = { application = "regrade" }
}

data "google_project" "this" {}

resource "google_project_service" "api" {
  for_each = toset(concat(
    [
      "artifactregistry", "cloudbuild", "cloudfunctions", "cloudscheduler", "firestore", "iam",
      "iamcredentials", "logging", "monitoring", "pubsub", "run", "secretmanager", "storage",
    ],
    var.fixed_egress ? ["compute", "vpcaccess"] : [],
    var.github == null ? [] : ["sts"],
  ))

  service = "${each.key}.googleapis.com"
  # The project may hold other things that need them.
  disable_on_destroy = false
}
