"""Turn users' tables into one tidy set of measurements."""
