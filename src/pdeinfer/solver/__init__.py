"""Fields by Galerkin discretisation: bases, time stepping, sensitivities and error control."""
