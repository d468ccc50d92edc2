import copy
import json

import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.model import Face, Formula

RANGES = {"x": (-2, 2), "y": (0, 2), "t": (0, 1)}


@pytest.fixture(scope="module")
def domain():
    """A strip that is periodic in x, with half of the unit disc cut out of its lower edge."""
    entries = {"domain": RANGES, "periodic": ["x"], "holes": {"disc": "x**2 + y**2 < 1"}}
    return Problem(fields=["u"], equations=["u_t = u_xx + u_yy"], **entries).domain


def test_a_domain_works_as_a_mapping_of_ranges(domain):
    assert domain == RANGES and {"u": (0, 1)} | domain == {"u": (0, 1)} | RANGES
    assert json.loads(json.dumps(domain))["y"] == [0, 2]
    again = copy.deepcopy(domain.with_holes(()))
    assert again == RANGES and again.periodic == ("x",) and again.is_box and not domain.is_box


def test_a_point_is_outside_in_a_hole_or_beyond_a_range(domain):
    points = np.array([[0, 1.5, 0.5], [2, 2, 1], [0, 0.5, 0.5], [0, 1 - 1e-6, 0.5], [0, 2.1, 0.5]])
    assert domain.contains(points).tolist() == [True, True, False, False, False]
    assert domain.excludes(points[:4]).tolist() == [False, False, True, False]
    assert (domain.level(points[:4]) < 0).tolist() == [False, False, True, True]


def test_samples_are_uniform_over_the_interior_and_a_face(domain):
    assert len(domain.sample(20_000)) / 20_000 == pytest.approx(1 - np.pi / 16, abs=0.01)
    x, y, _ = domain.sample(20_000, domain.boundaries["y = 0"]).T
    assert not y.any() and np.abs(x).min() >= 1 and np.abs(x).mean() == pytest.approx(1.5, abs=0.01)


def test_each_boundary_has_a_name_points_and_an_outward_normal(domain):
    assert list(domain.boundaries) == ["y = 0", "y = 2", "t = 0", "t = 1", "disc"]
    assert [float(domain.normal(Face(1, 0), name)) for name in "xy"] == [0, -1]
    rim = domain.boundaries["disc"]
    points = domain.sample(200, rim)
    assert len(points) == 200 and np.hypot(*points[:, :2].T) == pytest.approx(1, abs=1e-12)
    normals = [Formula(domain.normal(rim, name), domain.coordinates)(points, {}) for name in "xy"]
    assert np.transpose(normals) == pytest.approx(-points[:, :2])
