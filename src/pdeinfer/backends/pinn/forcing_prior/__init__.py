"""The physics-informed prior: the equations hold up to a model discrepancy, a smooth random forcing.

Without data there is no discrepancy, so the same steps solve the equations and estimate the numerical error.
"""
