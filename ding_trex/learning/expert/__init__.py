"""Rewards from successful demos: progress towards their goal or, if they have none, similarity to their states."""
