"""Reading what users and targets hand us."""
