"""The backend on Google Cloud: Pub/Sub, Firestore and Cloud Storage."""
