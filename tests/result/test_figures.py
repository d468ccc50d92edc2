import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.quiver import Quiver

import pdeinfer
from pdeinfer import InputError


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def test_a_line_plot_shows_mean_bands_and_data(decay_fit, tmp_path):
    axes, rate = decay_fit.plot(tmp_path / "p.svg").axes
    mean, data = axes.lines
    np.testing.assert_allclose(mean.get_ydata(), 2 * np.exp(-0.7 * mean.get_xdata()), atol=0.06)
    assert (len(data.get_xdata()), len(axes.collections), axes.get_xlabel()) == (20, 2, "t [s]")
    assert rate.get_ylabel() == "rate" and (tmp_path / "p.svg").read_text().startswith("<?xml")


def test_the_missing_term_is_drawn(decay_fit):
    t, lacking = decay_fit.plot(show="equations").axes[0].lines[0].get_data()
    np.testing.assert_allclose(lacking[t > 0.5], -0.3 * 2 * np.exp(-0.7 * t[t > 0.5]), atol=0.06)


@pytest.mark.parametrize("show", ["unknowns", "everything"])
def test_a_picture_that_does_not_exist_is_refused(decay_fit, show):
    with pytest.raises(InputError, match="picture"):
        decay_fit.plot(show=show)


def test_a_profile_is_that_of_the_exact_likelihood():
    t, noise = np.linspace(0.5, 4, 6), 0.15
    c = np.exp(-0.7 * t) + np.random.default_rng(2).normal(0, noise, 6)
    problem = pdeinfer.Problem(
        fields="c",
        equations="c_t = -k*c",
        conditions="c = 1 at t = 0",
        domain={"t": [0, 4]},
        unknowns={"k": {"min": 0}},
        data={"noise": {"c": {"memory": 0, "offset": 0}}},
    )
    k, drawn = (
        pdeinfer.fit(problem, {"t": t, "c": c, "c_sd": noise})
        .plot(show="unknowns")
        .axes[0]
        .lines[1]
        .get_data()
    )
    exact = np.sum((np.exp(-np.outer(k, t)) - c) ** 2, axis=1) / noise**2
    np.testing.assert_allclose(drawn[drawn < 4], (exact - exact.min())[drawn < 4], atol=0.4)


def test_a_plane_plot_and_a_grid_keep_their_axes_apart():
    domain = {"t": [0, 1], "x": [0, 2]}
    result = pdeinfer.solve(
        pdeinfer.Problem(fields="u", equations="u_t = 10", conditions="u = x at t = 0", domain=domain)
    )
    np.testing.assert_allclose(result.predict(grid={"x": 2, "t": 3}).u, [0, 5, 10, 2, 7, 12], atol=1e-3)
    mesh = result.plot().axes[0].collections[0]
    np.testing.assert_allclose(mesh.get_array(), mesh.get_coordinates() @ [1, 10], atol=1e-3)


def test_arrows_and_slices_show_a_vector_in_three_coordinates():
    problem = pdeinfer.Problem(
        fields="s", equations="s_t = -s", conditions="s = x*y at t = 0", define={"u": "s_y", "v": "-s_x"},
        domain={"x": [0, 1], "y": [1, 2], "t": [0, 1]},
    )  # fmt: skip
    axes = pdeinfer.solve(problem).plot().axes
    (arrows,) = (part for part in axes[0].collections if isinstance(part, Quiver))
    np.testing.assert_allclose(
        [arrows.U, arrows.V], np.exp(-0.42) * np.array([arrows.X, -arrows.Y]), atol=1e-3
    )
    (last,) = (own.collections[0] for own in axes if own.get_title() == "s at t = 1")
    np.testing.assert_allclose(last.get_array(), last.get_coordinates().prod(axis=2) / np.e, atol=1e-3)
