"""Samplers, which compute a policy's actions and convert its relabelled steps to training samples."""
