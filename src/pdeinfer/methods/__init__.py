"""The methods that a fit can ask for. Each joins a back end to the statistics."""
