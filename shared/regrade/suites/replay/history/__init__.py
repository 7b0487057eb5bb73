"""Where past submissions come from: PostgreSQL, a query of the user, a file, or a run."""
