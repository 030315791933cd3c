"""`ding-trex export` and `load_policy`: use the final policy of a run outside of training."""
