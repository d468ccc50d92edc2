"""Dates, clock times and durations, as seconds from an origin."""
