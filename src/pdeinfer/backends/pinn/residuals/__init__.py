"""Where the equations are enforced on a network, and how their residuals are scaled."""
