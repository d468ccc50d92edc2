"""The two papers' methods as published, for comparison with the defaults."""
