"""What can be said of a problem and its data before any fit."""
