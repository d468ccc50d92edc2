"""Nondimensionalisation: the sizes of fields and terms, and coordinates that are stretched at thin layers."""
