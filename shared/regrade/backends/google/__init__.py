"""The backend on Google Cloud: Pub/Sub, Firestore and Cloud Storage."""

# Firestore also holds runs of the CLI and of the old tool, which the functions leave alone.
CLOUD_TRIGGERS = ("api", "scheduler")
