"""The method `solver`, on the Galerkin back end."""
