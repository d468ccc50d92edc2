"""The way of a fit. Only this package chooses a back end, or falls back from one to another."""
