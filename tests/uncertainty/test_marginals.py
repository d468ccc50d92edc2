import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.findings import Findings
from pdeinfer.uncertainty.marginals import with_intervals


@pytest.mark.parametrize(
    ("tilt", "sd", "half_width"), [(0.03, 0.005, 1.96 * np.hypot(0.045, 0.005)), (0, 1e-9, 1e-4)]
)
def test_an_interval_keeps_the_spread_from_an_open_unknown_and_from_numerical_error(tilt, sd, half_width):
    positive = {"min": 0}
    problem = Problem(
        fields="u", equations="u_t = a - b*u", domain={"t": [0, 1]}, unknowns={"a": positive, "b": positive}
    )
    factor = np.array([[sd, 0], [1.5 * tilt, 1.5]])
    posterior = Gaussian(Transform(problem.unknowns), np.zeros(2), factor)
    estimates = with_intervals(problem, posterior, Findings(True)).unknowns
    assert estimates["a"].identified and not estimates["b"].identified
    assert np.log(estimates["a"].high) == pytest.approx(half_width, rel=0.02)
