"""Mesh files: the measures of their cells and named parts, against those of the shapes that they mesh."""

import meshio
import numpy as np
import pytest

from pdeinfer import InputError
from pdeinfer.model.mesh.files import read_mesh

SQUARES = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [0, 1, 0], [1, 1, 0], [2, 1, 0], [9, 9, 9]], float)
CUBE = np.array(
    [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]], float
)

GMSH = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
3
1 1 "Left wall"
2 1 "soft"
2 2 "all"
$EndPhysicalNames
$Nodes
6
1 0 0 0
2 1 0 0
3 2 0 0
4 0 1 0
5 1 1 0
16 2 1 0
$EndNodes
$Elements
6
1 1 2 1 1 1 4
2 1 2 7 1 1 2
3 1 2 8 1 2 5
4 3 2 1 1 1 2 5 4
5 3 2 2 1 1 2 5 4
6 3 2 2 1 2 3 16 5
$EndElements
"""

ABAQUS = """*Heading
** Two squares, side by side
*Part, name=Square
*Node
1, 0., 0.
2, 1., 0.
3, 1., 1.
4, 0., 1.
*Element, type=DC2D4
1, 1, 2,
3, 4
*Nset, nset=Steel, generate
1, 4
*Elset, elset=Steel
1,
*End Part
*Assembly, name=Assembly
*Instance, name=A, part=Square
*End Instance
*Instance, name=B, part=Square
1., 0., 0.
1., 0., 0., 1., 0., 1., -90.
*End Instance
*Nset, nset="Hot edge", instance=A
1, 4
*Elset, elset="Hot edge", instance=A
1
*Elset, elset=_Top_S3, internal, instance=A
1
*Surface, type=ELEMENT, name=Top
_Top_S3, S3
B.1, S2
*End Assembly
"""


def measures(mesh):
    regions = {name: mesh.on_cells(cells, 3).weights.sum() for name, cells in mesh.regions.items()}
    return regions | {name: mesh.on_facets(f, 3).weights.sum() for name, f in mesh.boundaries.items()}


def volume_and_area(mesh):
    cells = np.arange(len(mesh.cells))
    return mesh.on_cells(cells, 3).weights.sum(), mesh.on_facets(mesh.outer_facets, 5).weights.sum()


def written(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def vtu(tmp_path, points, cells, **more):
    meshio.Mesh(np.array(points, float), cells, **more).write(tmp_path / "part.vtu")
    return tmp_path / "part.vtu"


def test_gmsh_groups_by_name_and_number(tmp_path):
    mesh = read_mesh(written(tmp_path, "part.msh", GMSH))
    assert mesh.dimension == 2
    assert len(mesh.cells) == 4  # one square is listed twice
    expected = {"soft": 1, "all": 2, "Left wall": 1, "boundary_7": 1, "boundary_8": 0}
    assert measures(mesh) == pytest.approx(expected)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("version", ["2.2", "4.1"])
def test_gmsh_formats(tmp_path, version, binary):
    tags = [[1], [2, 2]]
    source = meshio.Mesh(
        SQUARES[:6],
        [("line", [[0, 3]]), ("quad", [[0, 1, 4, 3], [1, 2, 5, 4]])],
        point_data={"gmsh:dim_tags": np.array([[1, 1], *[[2, 2]] * 5])},
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
        field_data={"inlet": np.array([1, 1]), "fluid": np.array([2, 2])},
    )
    if version == "2.2":
        source.point_data = {}
    meshio.gmsh.write(tmp_path / "part.msh", source, version, binary)
    assert measures(read_mesh(tmp_path / "part.msh")) == pytest.approx({"fluid": 2, "inlet": 1})


def test_a_gmsh_entity_may_be_in_several_groups_or_in_none(tmp_path):
    text = """$MeshFormat\n4.1 0 8\n$EndMeshFormat
$Entities\n0 1 1 0\n1 0 0 0 2 0 0 2 4 5 0\n1 0 0 0 2 1 0 0 0\n$EndEntities
$Nodes\n1 3 1 3\n2 1 0 3\n1 2 3\n0 0 0 2 0 0 0 1 0\n$EndNodes
$Elements\n2 2 1 2\n1 1 1 1\n1 1 2\n2 1 2 1\n2 1 2 3\n$EndElements
"""
    mesh = read_mesh(written(tmp_path, "part.msh", text))
    assert measures(mesh) == pytest.approx({"boundary_4": 2, "boundary_5": 2})


def test_abaqus_instances_sets_and_surfaces(tmp_path):
    mesh = read_mesh(written(tmp_path, "part.inp", ABAQUS))
    assert measures(mesh) == pytest.approx({"Steel": 2, "Hot edge": 1, "Top": 2})
    assert np.ptp(mesh.nodes, axis=0) == pytest.approx([2, 2])
    heights = mesh.on_facets(mesh.boundaries["Top"], 1).points[:, 0, 1]
    assert sorted(heights) == pytest.approx([-1, 1])


def test_vtu_labels_and_repeated_nodes(tmp_path):
    points = SQUARES[[0, 1, 4, 3, 1, 2, 5, 4, 6]] + 1e-14 * np.arange(9)[:, None]
    cell_data = {"material": [np.array([3, 5])], "stress": [np.array([0.5, 1.0])]}
    mesh = read_mesh(vtu(tmp_path, points, [("quad", [[0, 1, 2, 3], [4, 5, 6, 7]])], cell_data=cell_data))
    assert measures(mesh) == pytest.approx({"material_3": 1, "material_5": 1})
    assert volume_and_area(mesh) == pytest.approx((2, 6))


@pytest.mark.parametrize("seed", range(4))
def test_solid_cells_split_alike_on_the_sides_that_they_share(tmp_path, seed):
    """A cube, with a pyramid on top, and two wedges that fill the cube beside it."""
    points = np.vstack([CUBE, [[0.5, 0.5, 2], [2, 0, 0], [2, 1, 0], [2, 0, 1], [2, 1, 1]]])
    cells = {
        "hexahedron": [list(range(8))],
        "pyramid": [[4, 5, 6, 7, 8]],
        "wedge": [[1, 9, 2, 5, 11, 6], [9, 10, 2, 11, 12, 6]],
    }
    order = np.random.default_rng(seed).permutation(len(points))
    mesh = read_mesh(
        vtu(tmp_path, points[np.argsort(order)], {kind: order[rows] for kind, rows in cells.items()})
    )
    assert volume_and_area(mesh) == pytest.approx((2 + 1 / 3, 9 + np.sqrt(5)))


def test_second_order_cells_stay_curved(tmp_path):
    """A parabola of height h over a unit chord adds 2 h / 3."""
    middles = [[0.5, 0, 0], [1, 0.5, 0], [0.5, 1.3, 0], [0, 0.5, 0]]
    mesh = read_mesh(vtu(tmp_path, [*CUBE[:4], *middles], {"quad8": [list(range(8))]}))
    assert volume_and_area(mesh)[0] == pytest.approx(1.2)

    edges = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7)]
    points = np.vstack([CUBE, CUBE[edges].mean(axis=1)])
    points[[12, 14], 2] += 0.15
    mesh = read_mesh(vtu(tmp_path, points, {"hexahedron20": [list(range(20))]}))
    assert volume_and_area(mesh)[0] == pytest.approx(1.1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("part.msh", "solid part\n", "damaged"),
        ("part.msh", GMSH[:-20], "damaged"),
        ("part.msh", GMSH.replace("3 16 5", "3 15 5"), "a node that the file lacks"),
        ("part.msh", GMSH.replace("16 2 1 0", "16 2 1 1"), "a surface in space"),
        ("part.msh", GMSH.replace("16 2 1 0", "16 2 nan 0"), "not finite"),
        ("part.msh", GMSH.replace("16 2 1 0", "16 3 0 0"), "flat or turned inside out: 1, the first at"),
        ("part.msh", GMSH.replace("5 3 2 2 1 1 2 5 4", "5 2 2 2 1 2 5 3"), "overlap"),
        ("part.vtu", "<VTKFile", "damaged"),
        ("part.inp", "*Heading\n", "no triangles"),
        ("part.inp", ABAQUS.replace("DC2D4", "B21"), "the type 'B21'"),
        ("part.inp", ABAQUS.replace("3, 4\n", "3, 5\n"), "damaged"),
        ("part.inp", "*Include, input=part.inp\n", "or itself"),
    ],
)
def test_faulty_files(tmp_path, capsys, name, text, message):
    with pytest.raises(InputError, match=message):
        read_mesh(written(tmp_path, name, text))
    assert capsys.readouterr() == ("", "")
