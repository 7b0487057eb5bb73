"""What a deployment is, what it allows, and how it is called."""
