"""The equations rewritten for the solver: which field each one tests, and its impulses and switches."""
