"""The Bayesian estimator of a formula: term library, prior, search and model averaging."""
