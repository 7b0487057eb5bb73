"""Git, GitHub and Canvas."""
