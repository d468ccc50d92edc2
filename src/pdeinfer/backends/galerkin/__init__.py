"""Fields by Galerkin discretisation: Newton's method, time stepping, sensitivities and error control."""
