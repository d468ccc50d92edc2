"""Bases, meshes and Radau steps, and the discrete equations with their Jacobian."""
