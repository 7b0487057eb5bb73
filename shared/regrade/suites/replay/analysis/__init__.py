"""From a run's failures to their causes, and to a decision about them."""
