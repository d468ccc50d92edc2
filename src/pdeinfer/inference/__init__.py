"""Priors, noise, model error and posteriors."""
