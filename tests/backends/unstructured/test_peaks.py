import numpy as np
import pytest

import pdeinfer
from tests.backends.unstructured.shapes import DISC


def test_a_source_that_is_far_narrower_than_the_cells_is_not_missed():
    source = "1 + exp(-((x - 0.213)**2 + y**2)/0.0005**2)/(pi*0.0005**2)"
    problem = pdeinfer.Problem(
        **DISC, fields="u", equations=f"-u_xx - u_yy = {source}", conditions="u = 0 at rim"
    )
    centre = pdeinfer.solve(problem).predict({"x": [0], "y": [0]}).u[0]
    assert centre == pytest.approx(1 / 4 - np.log(0.213) / (2 * np.pi), rel=1e-3)
