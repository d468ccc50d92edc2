"""The search for the unknown constants, for any model of the data."""
