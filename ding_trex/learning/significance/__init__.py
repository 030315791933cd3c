"""The significance test of a fit against a ranking that is independent of the observations, and its accuracy."""
