"""Solve the discrete equations on one mesh: at rest, or step by step."""
