"""`ding-trex audit` and `ding-trex score`. Neither imports DI-engine, and only a network imports torch."""
