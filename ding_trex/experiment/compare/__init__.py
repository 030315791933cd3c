"""`ding-trex compare`: train T-REX, its baseline and the controls, as one job per arm and seed."""
