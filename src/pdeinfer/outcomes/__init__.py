"""What every method returns: its findings, and a posterior of the fields."""
