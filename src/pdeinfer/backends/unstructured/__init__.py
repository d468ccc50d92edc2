"""The solver for shapes: curved finite elements on adaptive meshes, on NGSolve."""
