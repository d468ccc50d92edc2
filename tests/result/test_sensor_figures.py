"""Each sensor's history, and the autocorrelation of its residuals."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import pdeinfer
from pdeinfer.data.error_model import INDEPENDENT, ErrorModel
from pdeinfer.data.gather import gather
from pdeinfer.result.figures import autocorrelation, sensors
from pdeinfer.result.figures.view import View


def exact(x, t):
    return (1 + x) * np.exp(-t)


@pytest.fixture(scope="module")
def solved():
    domain = {"x": [0, 1], "t": [0, 8]}
    problem = pdeinfer.Problem(
        fields="u", equations="u_t = -u", conditions="u = 1 + x at t = 0", domain=domain
    )
    return pdeinfer.solve(problem)


def drawn(solved, table, module=sensors, errors=INDEPENDENT):
    """The caption and the axes, as if the solution had been fitted to the table."""
    data = gather(solved.problem, {"u_sd": 0.1, **table})
    record = replace(solved, data=replace(data, errors={"u": errors}))
    panels = module.panels(View(record))
    if not panels:
        return "", []
    figure = Figure()
    panels[0].draw(figure)
    return panels[0].caption, figure.axes


def test_each_sensor_has_its_readings_its_fit_and_its_residuals(solved):
    x, t = np.tile([0.8, 0.2], 5), np.repeat([1.5, 0.1, 0.3, 1, 2], 2)
    cells = [*map(str, exact(x, t)[:-1] + 0.05), "<0.3"]
    _, (first, residuals, second, _) = drawn(solved, {"x": x, "t": t, "u": cells})
    assert [first.get_title(), second.get_title()] == ["u at x = 0.2", "u at x = 0.8"]
    fit, readings, limits = first.lines
    np.testing.assert_allclose(fit.get_ydata(), exact(0.2, fit.get_xdata()), atol=2e-3)
    assert readings.get_xdata().tolist() == [0.1, 0.3, 1, 1.5]
    assert (limits.get_marker(), limits.get_xydata().tolist()) == ("v", [[2, 0.3]])
    np.testing.assert_allclose(residuals.lines[0].get_ydata(), 0.05, atol=2e-3)


def test_values_over_decades_have_a_logarithmic_axis(solved):
    t = np.linspace(0, 6, 20)
    _, (history, ratios) = drawn(solved, {"x": 0, "t": t, "u": 1.5 * exact(0, t), "sensor": "A"})
    assert (history.get_yscale(), history.get_title()) == ("log", "u at x = 0\nsensor A")
    np.testing.assert_allclose(ratios.lines[0].get_ydata(), 1.5, rtol=0.05)


def test_the_caption_says_what_is_left_out(solved, monkeypatch):
    monkeypatch.setattr(sensors, "MAX_HISTORIES", 2)
    x, t = np.meshgrid(np.linspace(0, 1, 5), [0, 1, 2])
    caption, axes = drawn(solved, {"x": x, "t": t, "u": exact(x, t), "sensor": "camera"})
    assert "2 of 5 series" in caption
    assert [each.get_title() for each in axes[::2]] == [f"u at x = {x}\nsensor camera" for x in (0, 1)]


def test_scattered_points_have_no_history_unless_one_sensor_visits_them(solved):
    x, t = np.random.default_rng(0).random((2, 30))
    table = {"x": x, "t": t, "u": exact(x, t)}
    assert drawn(solved, table) == drawn(solved, table, autocorrelation) == ("", [])
    _, (history, _) = drawn(solved, table | {"sensor": "drone"})
    np.testing.assert_allclose(history.lines[0].get_ydata(), history.lines[1].get_ydata(), atol=2e-3)


def test_the_autocorrelation_is_that_of_the_noise(solved):
    """Two sensors whose rows alternate, with first-order autoregressive noise."""
    noise = np.random.default_rng(0).normal(0, 0.1, (4000, 2))
    for row in range(1, len(noise)):
        noise[row] = 0.6 * noise[row - 1] + 0.8 * noise[row]
    x, t = np.meshgrid([0.2, 0.8], np.linspace(0, 2, len(noise)))
    errors = ErrorModel(memory=-t[1, 0] / np.log(0.6), memory_share=1)
    _, (axes,) = drawn(solved, {"x": x, "t": t, "u": exact(x, t) + noise}, autocorrelation, errors)
    np.testing.assert_allclose(axes.lines[2].get_ydata(), 0, atol=4 / np.sqrt(3000))
    lags, correlations = axes.lines[1].get_data()
    np.testing.assert_allclose(correlations, 0.6**lags, atol=4 * 1.46 / np.sqrt(3000))  # Bartlett's formula
    assert axes.patches[0].get_data().values[0] == pytest.approx(1.96 / np.sqrt(2990), rel=1e-3)
