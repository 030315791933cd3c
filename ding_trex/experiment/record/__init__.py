"""`ding-trex demos` and `ding-trex play`: record the episodes of a policy."""
