"""The store port on Firestore, in the collections that the old tool used."""
