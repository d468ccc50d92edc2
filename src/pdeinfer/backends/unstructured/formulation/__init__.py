"""The weak form, from the equations and conditions as they are written. All of it is symbolic."""
