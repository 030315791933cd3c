"""Fits a reward to ranked episodes. `fitting.fit` is the entry point, and `RewardLearner` combines the parts."""
