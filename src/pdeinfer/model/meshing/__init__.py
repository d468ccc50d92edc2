"""Mesh a shape with its holes, regions and named boundaries, and refine the mesh."""

from pdeinfer.model.meshing.shapes import Cad, Cuboid, Polygon, Shape, StepContents, read_step
from pdeinfer.model.meshing.triangulation import Triangulation, triangulate

__all__ = ["Cad", "Cuboid", "Polygon", "Shape", "StepContents", "Triangulation", "read_step", "triangulate"]
