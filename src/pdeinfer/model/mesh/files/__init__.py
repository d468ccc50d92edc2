"""Read a mesh from a file of Gmsh, VTK or Abaqus."""

from pathlib import Path

from pdeinfer.model.mesh.files.abaqus import read_abaqus
from pdeinfer.model.mesh.files.assembly import assembled
from pdeinfer.model.mesh.files.gmsh_vtu import read_gmsh, read_vtu
from pdeinfer.model.mesh.mesh import Mesh

READERS = {".msh": read_gmsh, ".vtu": read_vtu, ".inp": read_abaqus}


def read_mesh(path: Path) -> Mesh:
    """The format is that of the suffix. Raises `InputError` if the file is no usable mesh."""
    return assembled(READERS[path.suffix.lower()](path))
