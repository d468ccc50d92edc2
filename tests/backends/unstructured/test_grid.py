from dataclasses import replace

import pytest

import pdeinfer
from pdeinfer.backends.unstructured import adaptivity, grid
from pdeinfer.backends.unstructured.options import ADAPTIVITY
from tests.backends.unstructured.shapes import LAPLACE, PLATE


def test_too_many_unknowns_are_refused(monkeypatch):
    monkeypatch.setattr(grid, "ADAPTIVITY", replace(ADAPTIVITY, max_unknowns=100))
    problem = pdeinfer.Problem(**LAPLACE, **PLATE, conditions=["u = 7*x at elsewhere"])
    with pytest.raises(pdeinfer.InputError, match=r"limit is 100 values .* at most 12 cells"):
        pdeinfer.solve(problem)


def test_refinement_stops_short_of_the_limit(monkeypatch):
    monkeypatch.setattr(adaptivity, "ADAPTIVITY", replace(ADAPTIVITY, max_unknowns=6000))
    problem = pdeinfer.Problem(**LAPLACE, **PLATE, conditions=["u = abs(x - 0.3) at elsewhere"])
    result = pdeinfer.solve(problem, accuracy=1e-8)
    assert 2000 < len(result.posteriors[0].mesh.nodes) < 6600
