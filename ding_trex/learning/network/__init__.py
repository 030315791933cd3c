"""The T-REX paper's method: a network that is trained on pairs of snippets."""
