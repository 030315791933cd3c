"""Single environments, and vectorised environments that step many of them in one call."""
