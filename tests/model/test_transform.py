import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdeinfer.model.transform import Transform
from pdeinfer.model.unknowns import Unknown

ENDS = st.sampled_from([-math.inf, -1e9, -3, -1e-9, 0, 1e-9, 0.5, 1, 273, 1e9, math.inf])


@given(st.lists(ENDS, min_size=2, max_size=2, unique=True), st.floats(-3, 3))
def test_values_keep_their_bounds_and_derivatives_match_differences(ends, shift):
    low, high = sorted(ends)
    transform = Transform({"a": Unknown(None, low, high, None)})
    assert low < transform.array(transform.start)[0] < high
    z = np.clip(transform.start + shift, transform.low + 1e-4, transform.high - 1e-4)
    assert transform.of(transform.values(z)) == pytest.approx(z, abs=1e-9)
    differences = (transform.array(z + 1e-5) - transform.array(z - 1e-5)) / 2e-5
    assert transform.derivatives(z) == pytest.approx(differences, rel=1e-6)
    assert list(transform.array(np.array([[-np.inf], [np.inf]])).ravel()) == [low, high]
