"""`[geometry]`, `[boundaries]`, `[regions]` and `elsewhere`, as a problem reads them."""

import pickle
import subprocess
import sys

import meshio
import numpy as np
import pytest

import pdeinfer
from pdeinfer import InputError, Problem
from pdeinfer.backends.galerkin import backend as galerkin
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.inspection.conditions import missing_conditions
from pdeinfer.model import Face
from pdeinfer.output.groups import Group, to_netcdf
from pdeinfer.result.geometry import save_problem

ELL = {"polygon": [[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]]}
SQUARE = {"x": [0, 1], "y": [0, 1]}


def laplace(*conditions, equation="u_xx + u_yy = 0", **entries):
    return Problem(fields="u", equations=equation, conditions=list(conditions), **entries)


def lengths(problem):
    mesh = problem.domain.mesh
    return [mesh.on_facets(problem.domain.facets(c.place, mesh), 3).weights.sum() for c in problem.conditions]


@pytest.fixture
def disc(tmp_path):
    """The unit disc in nine flat slices, of which three have a name."""
    angles = 2 * np.pi * np.arange(9) / 9
    points = np.vstack([np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]), [0, 0, 0]])
    rim = np.column_stack([np.arange(9), np.roll(np.arange(9), -1)])
    tags = [[1] * 3 + [2] * 6] * 2
    mesh = meshio.Mesh(
        points,
        [("line", rim), ("triangle", np.insert(rim, 0, 9, axis=1))],
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
        field_data={"Hot-side": np.array([1, 1]), "inner core": np.array([1, 2])},
    )
    meshio.gmsh.write(tmp_path / "disc.msh", mesh, "2.2", binary=False)
    return {"path": tmp_path / "disc.msh"}


@pytest.mark.parametrize("corners", [ELL["polygon"], [[0, 0], *ELL["polygon"][::-1]]])
def test_conditions_divide_a_polygon(corners):
    problem = laplace(
        "u = 0 at x = 1",
        "u = 1 at foot",
        "u = 2 at pin",
        "u_x*n_x + u_y*n_y = 0 at elsewhere",
        geometry={"polygon": corners},
        boundaries={"foot": "y = 0"},
        holes={"pin": "(x - 0.5)**2 + (y - 0.5)**2 < 0.2**2"},
    )
    assert problem.domain == {"x": (0, 2), "y": (0, 2)}
    assert lengths(problem) == pytest.approx([1, 2, 0.4 * np.pi, 5], rel=1e-3)
    assert missing_conditions(problem) == []
    slots = problem.conditions[3].formula.slots
    slopes = {slot: np.full(2, 10.0 if slot.orders[0] else 1.0) for slot in slots}
    assert problem.conditions[3].formula(np.array([[0, 1.5], [1.5, 1]]), slopes) == pytest.approx([-10, 1])


def test_a_file_beside_the_problem_and_its_names(disc, tmp_path):
    (tmp_path / "problem.toml").write_text(
        'fields = ["u"]\nequations = ["u_t = diff(K*u_x, x) + diff(K*u_y, y)"]\n'
        'conditions = ["u = 1 at hot side", "u = 0 at 2"]\n'
        '[geometry]\npath = "disc.msh"\nscale = 10\n[domain]\nt = [0, 1]\n'
        '[define]\nK = "where(inner_core, 5, 1)"\n'
    )
    problem = Problem.from_file(tmp_path / "problem.toml")
    assert problem.coordinates == ("x", "y", "t")
    assert lengths(problem) == pytest.approx(20 * np.sin(np.pi / 9) * np.array([3, 6]))
    assert problem.local("K")(np.array([[1.0, 1, 0], [1, -1, 0]]), {}) == pytest.approx([5, 1])
    assert missing_conditions(problem) == ["u needs a start value at t = 0."]

    disc["path"].unlink()
    again = Problem(**pickle.loads(pickle.dumps(problem.with_constants({"c": 1}).to_dict())))  # noqa: S301
    assert lengths(again) == lengths(problem)
    assert len(repr(again)) < 500


def test_a_saved_geometry_needs_neither_its_file_nor_the_mesher(disc, tmp_path):
    problem = laplace("u = 0 at top", "u = 1 at elsewhere", geometry=disc, boundaries={"top": "y > 0.5"})
    root = Group()
    save_problem(problem, root)
    (tmp_path / "saved.nc").write_bytes(to_netcdf(root))
    disc["path"].unlink()
    script = """
import sys
from pdeinfer.model.schema import saved_problem
from pdeinfer.output.groups import from_netcdf
from pdeinfer.result.geometry import load_problem
with saved_problem():
    problem = load_problem(from_netcdf(open(sys.argv[1], "rb")))
print(problem.description.geometry.data, "netgen" in sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "saved.nc"], capture_output=True, text=True
    )
    assert run.stdout.strip() == f"{problem.description.geometry.data} False"


def test_a_result_outlives_its_mesh_file(disc, tmp_path):
    """The solution is c q x, and the flux through three sides is c q times their extent along y."""
    problem = laplace(
        "u = c*q*x at elsewhere",
        geometry=disc,
        constants={"c": 1},
        unknowns={"q": {"guess": 1}},
        define={"flux": "integral(u_x*n_x + u_y*n_y, Hot_side)"},
    )
    x = np.linspace(-0.8, 0.8, 12)
    noise = 1e-4 * np.random.default_rng(0).normal(size=12)
    pdeinfer.fit(problem, {"x": x, "y": x / 3, "u": 2 * x + noise}).save(tmp_path / "result.nc")
    disc["path"].unlink()
    result = pdeinfer.load(tmp_path / "result.nc")
    assert result.derived.loc["flux", "estimate"] == pytest.approx(np.sqrt(3), rel=1e-3)
    predicted = result.predict({"x": [0.5, 0.9, 3], "y": [0, 0.9, 0]}, set={"c": 3})
    np.testing.assert_allclose(predicted["u"], [3, np.nan, np.nan], rtol=1e-3)


def test_sensors_on_a_curved_surface_count_as_inside(disc):
    angles = np.linspace(0, 2 * np.pi, 100)
    x, y = np.round([np.cos(angles), np.sin(angles)], 3)
    problem = laplace("u = 0 at elsewhere", geometry=disc, define={"probe": "u(-1, 0)"})
    assert len(pdeinfer.check(problem, {"x": x, "y": y, "u": x}).data) == 100
    assert problem.domain.excludes(1.15 * np.column_stack([x, y])).all()

    pierced = laplace(domain={"x": [-2, 2], "y": [-2, 2]}, holes={"pin": "x**2 + y**2 < 1"})
    assert not pierced.domain.excludes(np.column_stack([x, y])).any()
    assert pierced.domain.excludes(0.99 * np.column_stack([x, y])).all()

    slanted = laplace(geometry={"polygon": [[0, 0], [7, 0], [0, 3]]})
    rounded = np.round(np.column_stack([angles, 3 - 3 * angles / 7]), 2)
    assert not slanted.domain.excludes(rounded).any()
    with pytest.raises(
        InputError,
        match=r"row 2.*u is measured at .3.5, 1.55., outside the geometry, which has x from 0 to 7",
    ):
        pdeinfer.check(slanted, {"x": [1, 3.5], "y": [1, 1.55], "u": [0, 1]})


def test_a_thin_part_is_sampled_all_over():
    domain = laplace(
        geometry={"polygon": [[0, 0], [0.01, 0], [1.01, 1], [1, 1]]}, domain={"t": [0, 1]}
    ).domain
    for points in (domain.sample(500), domain.probes(), domain.sample(500, Face(2, 1))):
        assert len(points) >= 500
        assert np.abs(points[:, 0] - points[:, 1] - 0.005).max() <= 0.005 + 1e-12
        assert points[:, 1].mean() == pytest.approx(0.5, abs=0.05)
    assert domain.level(np.array([[0.505, 0.5, 0], [1, 0, 0]])) == pytest.approx(
        np.array([0.005, -0.99]) / 2**0.5
    )


@pytest.mark.parametrize("shape", [{"geometry": ELL}, {"domain": {"r": [0, 2], "z": [0, 2]}}])
def test_an_axis_of_symmetry_is_no_boundary(shape):
    problem = laplace("u = 1 at z = 0", "u = 0 at elsewhere", equation="u_rr + u_r/r + u_zz = 0", **shape)
    assert problem.coordinates == ("r", "z")
    assert sum(lengths(problem)) == pytest.approx(6)
    assert missing_conditions(problem) == []


def test_coordinates_may_be_named_or_listed():
    named = laplace(equation="u_ss + u_zz = 0", geometry={**ELL, "coordinates": ["s", "z"]})
    assert named.coordinates == ("s", "z")
    listed = laplace(geometry=ELL, domain={"t": [0, 1], "x": [-5, 5], "y": [0, 2]})
    assert list(listed.domain.items()) == [("t", (0, 1)), ("x", (0, 2)), ("y", (0, 2))]


def test_a_polygon_follows_its_constants():
    problem = laplace(geometry={"polygon": [[0, 0], ["2*L", 0], [0, 1]]}, constants={"L": 1})
    assert problem.with_constants({"L": 3}).domain["x"] == (0, 6)


def test_a_step_file_takes_the_unit_of_the_coordinates(tmp_path):
    from netgen.occ import Box

    Box((0, 0, 0), (30, 20, 10)).WriteStep(str(tmp_path / "block.step"))
    path = {"path": tmp_path / "block.step"}
    assert laplace(geometry=path, units={"x": "cm", "z": "cm"}).domain["y"] == pytest.approx((0, 2))
    assert laplace(geometry={**path, "scale": 2}, units={"x": "cm"}).domain["y"] == pytest.approx((0, 40))


def test_missing_conditions_are_named():
    boundaries = {"heater": "y < 1e-9 and x < 0.25", "lid": "y > 1 - 1e-9"}
    problem = laplace("u = 1 at heater", "u = 0 at x = 0", domain=SQUARE, boundaries=boundaries)
    *whole, rest = missing_conditions(problem)
    assert whole == ["u needs a condition at x = 1.", "u needs a condition at y = 1."]
    assert rest.startswith("u needs a condition at the rest of the boundary, as at (0.")
    assert lengths(problem) == pytest.approx([0.25, 1])


def test_in_a_plain_box_names_stand_for_faces():
    rod = laplace(
        "u = 1 at tip",
        "u = 0 at elsewhere",
        equation="u_xx = 0",
        domain={"x": [0, 1]},
        boundaries={"tip": "x > 0.9"},
    )
    assert [condition.place for condition in rod.conditions] == [Face(0, 1), Face(0, 0)]
    plate = laplace("u = 1 at x = 0", "u = 0 at elsewhere", domain=SQUARE, periodic=["y"])
    assert [condition.place for condition in plate.conditions] == [Face(0, 0), Face(0, 1)]
    assert galerkin.refusal(rod) is galerkin.refusal(plate) is None


@pytest.mark.parametrize(
    "equation",
    [
        "diff(where(x + y < 1, 2, k)*u_x, x) + u_yy = 0",
        "u_xx + u_yy = where((x - k)**2 + y**2 < 0.1, 1, 0)",
    ],
)
def test_only_a_mesh_follows_a_slanted_interface(equation):
    problem = laplace("u = 0 at elsewhere", equation=equation, domain=SQUARE, unknowns={"k": {"guess": 0.5}})
    assert "slanted or curved" in str(galerkin.refusal(problem))
    assert "slanted or curved" in str(pinn.refusal(problem))


@pytest.mark.parametrize(
    ("conditions", "entries", "message"),
    [
        ([], {"geometry": {"polygon": [[0, 0], [1, 1], [1, 0], [0, 1]]}}, r"crosses.*\(0, 0\) and \(1, 0\)"),
        ([], {"geometry": {"polygon": [[0, 0], [1, 0], [2, 0]]}}, "crosses or touches itself"),
        ([], {"geometry": {"polygon": [[0, 0], [1, 0], [0, 0]]}}, "fewer than three"),
        ([], {"geometry": {}}, "either a path or a polygon"),
        ([], {"geometry": {"path": "absent.msh"}}, "cannot read absent.msh"),
        ([], {"geometry": {"path": "part.stl"}}, "Export it as .msh"),
        ([], {"geometry": {**ELL, "scale": 0}}, "Give a positive number"),
        ([], {"geometry": {**ELL, "scale": "s"}, "unknowns": {"s": {}}}, "s is unknown"),
        ([], {"geometry": ELL, "domain": {"x": [0, 1]}}, "runs from 0 to 2, beyond this range"),
        ([], {"geometry": ELL, "domain": {"w": [0, 1]}}, r"but \[domain\] has 'w'"),
        ([], {"geometry": ELL, "holes": {"air": "x > 1.5 and y > 1.5"}}, "cuts nothing"),
        ([], {"geometry": ELL, "periodic": ["x"]}, "cannot be periodic"),
        ([], {"geometry": ELL, "boundaries": {"far": "x > 3"}}, "selects no part of the boundary"),
        ([], {"geometry": ELL, "boundaries": {"wet": "u > 0"}}, "only on the coordinates of space"),
        ([], {"geometry": ELL, "regions": {"a": "b", "b": "not a"}}, "defined through itself"),
        ([], {"geometry": ELL, "regions": {"hot": "u > 1"}}, "a region may depend only"),
        (["u = 0 at x = 0.5"], {"geometry": ELL}, "no flat part of the boundary lies at x = 0.5"),
        (
            ["u = 0 at fot"],
            {"geometry": ELL, "boundaries": {"foot": "y = 0"}},
            "'foot'. The names are foot, else",
        ),
        (["u = where(cor, 1, 0) at x = 0"], {"geometry": ELL, "regions": {"core": "x < 1"}}, "mean 'core'"),
        (["u = core at x = 0"], {"geometry": ELL, "regions": {"core": "x < 1"}}, "not a number"),
        (
            ["u = 0 at all", "u = 1 at elsewhere"],
            {"geometry": ELL, "boundaries": {"all": "x < 9"}},
            "name all",
        ),
    ],
)
def test_refusals(conditions, entries, message):
    with pytest.raises(InputError, match=message):
        laplace(*conditions, **entries)


def test_without_ngsolve_a_geometry_is_refused_and_holes_go_to_a_network():
    script = f"""
import sys
sys.modules.update(ngsolve=None, netgen=None)
import pdeinfer
entries = dict(fields="u", equations="u_xx + u_yy = 0", conditions="u = 0 at elsewhere")
plate = pdeinfer.Problem(**entries, domain={SQUARE}, holes=dict(pin="x**2 + y**2 < 0.1"))
print(pdeinfer.check(plate).method)
pdeinfer.Problem(**entries, geometry={ELL})
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "pinn\n"
    assert "a geometry needs NGSolve" in run.stderr
