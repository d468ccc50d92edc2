"""Meshes of curved triangles and tetrahedra, as plain arrays. Nothing here needs the mesher."""
