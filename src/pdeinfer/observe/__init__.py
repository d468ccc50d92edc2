"""The measurements' errors, and the likelihood of a prediction."""
