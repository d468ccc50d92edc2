import itertools

import numpy as np
import pytest

from pdeinfer.backends.separable.sampling import Points
from pdeinfer.backends.separable.subnetwork import Subnetwork
from pdeinfer.model import Slot

SUBNETWORKS = [Subnetwork.of(0.0, 1.0, size, size == 5) for size in (6, 5, 17)]
SLOTS = [Slot(0, (0, 0, 0)), Slot(1, (0, 0, 0)), Slot(0, (2, 0, 0)), Slot(1, (0, 1, 1))]


def layouts():
    rng = np.random.default_rng(0)
    grid = np.array(list(itertools.product(rng.random(4), rng.random(3), rng.random(5))))
    yield pytest.param(grid[rng.integers(60, size=70)], id="a grid with gaps and repeats")
    yield pytest.param(np.column_stack([rng.random((90, 2)), rng.choice(rng.random(6), 90)]), id="frames")
    yield pytest.param(rng.random((101, 3)), id="scattered")
    yield pytest.param(rng.random((1, 3)), id="one point")


@pytest.mark.parametrize("points", list(layouts()))
def test_values_are_the_plain_sums_and_the_transpose_is_their_adjoint(points):
    rng = np.random.default_rng(1)
    weights = rng.standard_normal((2, 6, 5, 17))
    sampled = Points.of(SUBNETWORKS, points, SLOTS)
    jets = sampled.jets(weights, SLOTS)
    for slot in SLOTS:
        outputs = [each(x, order) for each, x, order in zip(SUBNETWORKS, points.T, slot.orders, strict=True)]
        sums = np.einsum("ijk,pi,pj,pk->p", weights[slot.field], *outputs)
        np.testing.assert_allclose(jets[slot], sums, atol=1e-8 * np.abs(sums).max())

    rows = {slot: rng.standard_normal(len(points)) for slot in SLOTS}
    transposed = sum(np.sum(part * weights[field]) for field, part in sampled.transposed(rows).items())
    assert transposed == pytest.approx(sum(jets[slot] @ rows[slot] for slot in SLOTS))
