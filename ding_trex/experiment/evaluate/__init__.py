"""`ding-trex evaluate`: score the final policy of a run, and assess the run for a report."""
