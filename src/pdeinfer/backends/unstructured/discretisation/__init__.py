"""The weak form on one mesh, as NGSolve's spaces, forms and matrices."""
