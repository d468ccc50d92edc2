import numpy as np
import pytest

import pdeinfer
from benchmarks import vortex
from benchmarks.equations import CASES
from benchmarks.solve import judge
from pdeinfer import InputError, Problem
from pdeinfer.backends.galerkin.solver import Grid, Solver

SLOW = {"spreading-mound", "top-hat"}


@pytest.mark.parametrize("name", sorted(set(CASES) - SLOW))
def test_it_meets_exact_solutions(name):
    result, error, covered = judge(name, "solver")
    assert result.converged and not result.warnings
    assert error < 1e-4
    assert covered > 0.9


def heat(**more):
    entries = {
        "fields": "u",
        "equations": "u_t = D*u_xx - r*u",
        "conditions": ["u = A*cos(x) at t = 0", "u_x = 0 at x = 0", "u_x = -tan(1)*u at x = 1"],
        "domain": {"x": [0, 1], "t": [0, 1]},
        "unknowns": {"D": {}, "r": {}, "A": {}},
    }
    return Problem(**entries | more)


def test_the_sensitivities_are_those_of_the_exact_solution():
    problem, values = heat(), {"D": 0.3, "r": 0.5, "A": 2.0}
    x, t = points = np.random.default_rng(0).random((2, 200))
    solution = Solver(problem).solve(values, 1e-6).solution
    field, sensitivities = next(solution.expand(problem.quantities, points.T, list(values)))
    u = 2 * np.cos(x) * np.exp(-0.8 * t)
    np.testing.assert_allclose(
        np.column_stack([field, sensitivities]).T, [u, -t * u, -t * u, u / 2], atol=1e-6
    )


def test_the_sensitivities_of_a_flow_match_differences():
    problem = Problem(**CASES["kovasznay"][0] | {"unknowns": {"k": {}}, "constants": {}})
    points, solver = np.random.default_rng(0).random((50, 2)) - 0.4, Solver(problem)

    def expand(k):
        return np.array(
            [
                np.column_stack(pair)
                for pair in solver.on_grid({"k": k}, 1e-9, grid).expand(problem.quantities, points, ["k"])
            ]
        )

    grid = solver.solve({"k": -1.0}, 1e-3).grid
    differences = (expand(-0.999)[:3, :, 0] - expand(-1.001)[:3, :, 0]) / 0.002
    np.testing.assert_allclose(expand(-1.0)[:3, :, 1], differences, atol=1e-5)


def test_elements_converge_at_their_order():
    problem = Problem(
        fields="u",
        equations="u_xx + u_x = 9*cos(9*x) - 81*sin(9*x)",
        conditions=["u = 0 at x = 0", "u_x = 9*cos(9) at x = 1"],
        domain={"x": [0, 1]},
    )
    solver, x, errors = Solver(problem), np.linspace(0, 1, 997), []
    for count in (16, 32, 64):
        grid = Grid(solver.first_grid.layout, (np.linspace(0, 1, count + 1),))
        field = solver.on_grid({}, 1e-9, grid).evaluate(problem.quantities.values(), x[:, None])[0]
        errors.append(np.abs(field - np.sin(9 * x)).max())
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 6, atol=0.5)


def test_a_flow_whose_advection_matters_matches_a_spectral_code():
    (x, y, t), (u, v) = vortex.sampled(vortex.uneven, 0.05, 2, 600, 64, np.random.default_rng(0), 20)
    starts = [
        "u = sin(x)*cos(y) + 0.6*cos(2*y + 1) at t = 0",
        "v = -cos(x)*sin(y) + 0.4*sin(x + 0.5) at t = 0",
    ]
    entries = CASES["vortex"][0] | {"conditions": starts, "unknowns": {"nu": {"guess": 5, "min": 0}}}
    entries["equations"] = [text.replace("0.1", "nu") for text in entries["equations"]]
    data = {
        "x": x,
        "y": y,
        "t": t,
        "u": u + 1e-3 * np.random.default_rng(1).normal(size=600),
        "v": v + 1e-3 * np.random.default_rng(2).normal(size=600),
    }
    result = pdeinfer.fit(Problem(**entries), data)
    assert (result.method, result.physics_contradicted) == ("solver", False)
    assert result.unknowns.estimate.nu == pytest.approx(0.05, rel=2e-3)


def test_the_energy_of_the_vortex_in_three_dimensions(shared_data):
    problem = Problem.from_file(shared_data.parent / "problems/taylor-green-3d.toml")
    solution = Solver(problem).solve({"nu": 0.01}, 1e-2).solution
    lines = np.meshgrid(*[np.linspace(0, np.pi, 14, endpoint=False) + np.pi / 28] * 3)
    times, _, published = np.loadtxt(shared_data / "taylor-green/tgv3d_ref_100.txt", delimiter=",").T
    for time, exact in [(1, 0.117481), (2.5, 0.104167)]:
        points = np.column_stack([*(line.ravel() for line in lines), np.full(lines[0].size, time)])
        energy = np.sum(solution.evaluate(problem.quantities.values(), points)[:3] ** 2) / 2 / len(points)
        assert energy == pytest.approx(np.interp(time, times, published), rel=0.01)
        assert energy == pytest.approx(exact, rel=5e-4)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"conditions": ["u = 1 at t = 0", "u = 0 at x = 0"]}, "conditions are missing along x"),
        (
            {"conditions": ["u = 1 at t = 0", "u = 0 at x = 0", "u_x = 0 at x = 0", "u = 0 at x = 1"]},
            "more conditions along x",
        ),
        (
            {"conditions": ["u = 1 at t = 0", "u = 0 at t = 1", "u = 0 at x = 0", "u = 0 at x = 1"]},
            "more conditions along t",
        ),
        (
            {"conditions": ["u_xx = 1 at t = 0", "u = 0 at x = 0", "u = 0 at x = 1"]},
            "starting values outright",
        ),
        ({"fields": ["u", "s"], "equations": "u_t = u_xx + s"}, "one equation per field"),
    ],
)
def test_it_says_why_it_does_not_apply(changes, reason):
    with pytest.raises(InputError, match=f"does not apply: .*{reason}.*--method pinn"):
        pdeinfer.solve(heat(unknowns={}, constants={"D": 1, "r": 0, "A": 1}, **changes), method="solver")


@pytest.mark.parametrize(
    ("equation", "conditions", "domain"),
    [
        ("u_t = u^2", ["u = 1 at t = 0"], {"t": [0, 2]}),
        ("u_xx = 1", ["u_x = 0 at x = 0", "u_x = 0 at x = 1"], {"x": [0, 1]}),
        ("u_xx = -4*exp(u)", ["u = 0 at x = 0", "u = 0 at x = 1"], {"x": [0, 1]}),
    ],
)
def test_a_problem_without_a_solution_is_saved_without_values(equation, conditions, domain, tmp_path):
    result = pdeinfer.solve(
        Problem(fields="u", equations=equation, conditions=conditions, domain=domain), method="solver"
    )
    result.save(tmp_path / "r.nc")
    again = pdeinfer.load(tmp_path / "r.nc")
    assert not again.converged and "no solution" in again.warnings[0]
    assert again.predict(grid=dict.fromkeys(domain, 3)).u.isna().all()


def test_a_weak_coupling_does_not_excuse_a_field_from_its_tolerance():
    problem = Problem(
        fields=["a", "b"],
        equations=["a_t = -a + 1e-30*b", "b_t = cos(40*t)"],
        conditions=["a = 1 at t = 0", "b = 0 at t = 0"],
        domain={"t": [0, 3]},
    )
    table = pdeinfer.solve(problem, method="solver").predict(grid={"t": 200})
    np.testing.assert_allclose(40 * table.b, np.sin(40 * table.t), atol=1e-4)


@pytest.mark.parametrize(
    ("equations", "conditions"),
    [
        (["u_t = where(u < 300, 40, 0) - (u - 290)"], ["u = 300 at t = 0"]),
        (["u_t = v - exp(-t) - u", "v_t = -v"], ["u = 0 at t = 0", "v = 1 at t = 0"]),
        (
            ["u_t = u_xx", "v_t = v_xx + 1e3*u_xx + u*v"],
            ["u = 0 at t = 0", "v = sin(pi*x) at t = 0"]
            + [f"{field} = 0 at x = {end}" for field in "uv" for end in (0, 1)],
        ),
    ],
    ids=["held at a level", "a difference of equal terms", "reached by rounding errors"],
)
def test_a_field_that_stays_flat_costs_few_steps(equations, conditions):
    domain = {"x": [0, 1], "t": [0, 1]} if len(conditions) > 2 else {"t": [0, 1]}
    fields = [equation[0] for equation in equations]
    problem = Problem(fields=fields, equations=equations, conditions=conditions, domain=domain)
    solution = Solver(problem).solve({}, 1e-5, max_iterations=100).solution
    (u,) = solution.evaluate([problem.quantities["u"]], problem.domain.sample(50))
    assert len(solution.steps) < 10 and np.ptp(u) < 1e-7


def test_a_slight_cross_flow_is_measured_against_the_main_flow():
    starts = ["u = sin(y) + 1e-4*cos(x)*cos(2*y) at t = 0", "v = 0.5e-4*sin(x)*sin(2*y) at t = 0"]
    solve = Solver(Problem(**CASES["vortex"][0] | {"conditions": starts})).solve({}, 1e-6)
    assert len(solve.solution.steps) < 7


def test_a_jump_at_a_face_does_not_drive_the_next_guess_out_of_a_logarithm():
    problem = Problem(
        fields="u",
        equations="u_t = 0.1*u_xx - log(u)",
        conditions=["u = 1 at t = 0", "u = where(t < 0.3, 1, 0.02) at x = 0", "u_x = 0 at x = 1"],
        domain={"x": [0, 1], "t": [0, 1]},
    )
    solution = Solver(problem).solve({}, 1e-3).solution
    (u,) = solution.evaluate(problem.quantities.values(), np.array([[0, 0.2], [0, 1]]))
    np.testing.assert_allclose(u, [1, 0.02], atol=1e-6)


def test_an_element_is_not_widened_where_the_error_estimate_changes_sign():
    problem = Problem(**CASES["bent-plate"][0])
    solver = Solver(problem)
    solve = solver.solve({}, 2e-6, near=solver.solve({}, 2e-3))
    widths = np.diff(solve.solution.space.mesh[0])
    assert widths.max() < 1.2 * widths.min()
