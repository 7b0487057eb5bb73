"""Names the commit behind each change of a run. `bisecting` searches; `groups` regroups."""
