"""Sources: each yields past submissions. `choosing` opens the one that a run names."""
