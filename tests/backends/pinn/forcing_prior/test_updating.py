import numpy as np
import pytest

import pdeinfer
from pdeinfer.backends.pinn.forcing_prior import updating
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.model.transform import Transform
from pdeinfer.progress import silent
from pdeinfer.scales.balance import Plausible


def test_the_widened_posterior_does_not_mix_two_scales_of_an_unknown(monkeypatch):
    """An unknown of either sign is fitted as asinh(value / scale), and the scale is drawn at random."""
    problem = pdeinfer.Problem(
        fields="u", equations="u_x = a", conditions="u = 0 at x = 0", domain={"x": [0, 1]},
        unknowns={"a": {"guess": 2}},
    )  # fmt: skip
    scales = iter([1.0, 30.0])

    def plausible(problem, data, rng):
        transform = Transform(problem.unknowns, {"a": next(scales)})
        return Plausible(transform, transform.start, transform.start)

    monkeypatch.setattr(updating, "plausible", plausible)
    rng, x = np.random.default_rng(0), np.linspace(0.1, 1, 10)
    data = Measurements({"u": Readings(x[:, None], 2 * x + rng.normal(0, 0.02, 10), np.full(10, 0.02))})
    fit = updating.Updating(problem, data, rng, [Progress(silent)])
    widened = fit.widened(fit.run([None], False), [None], "").findings.unknowns["a"]
    assert widened.estimate == pytest.approx(2, abs=0.2)
    # In two scales, the means would differ by 1.4, and that would count as a bias.
    assert widened.high - widened.low < 2
