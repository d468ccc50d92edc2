"""The search on models in closed form, whose solves are quick and can be counted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.data.gather import gather
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.search import SearchOptions, Status, search
from pdeinfer.forward import Prediction
from pdeinfer.progress import silent

T = np.linspace(0.1, 10, 80)
NOISE = np.random.default_rng(0).normal(0, 0.01, len(T))


@dataclass(frozen=True)
class ClosedForm:
    """A forward model of u(t), differentiated by complex steps."""

    solution: Callable
    failure: Failure | None = None  # of every solve
    solved: list = field(default_factory=list)
    resolution = 1e-6

    def predict(self, values, data):
        self.solved.append(values)
        if self.failure:
            raise SolveFailed(self.failure)
        t = data.quantities["u"].points[:, -1]
        with np.errstate(all="ignore"):
            u = self.solution(t, **values)
            shifted = [self.solution(t, **values | {name: x + 1e-90j}) for name, x in values.items()]
        return Prediction(values, {"u": u}, {"u": np.transpose(shifted).imag / 1e-90}, {"u": 0 * u}, 0, None)

    def centred(self, prediction):
        return self.relaxed()  # the solves near a centre may take as many iterations as it did

    def relaxed(self):
        return replace(self, failure=None) if self.failure == Failure.OVER_BUDGET else self


def searched(model, equation, u, space="", **unknowns):
    """The result and its values. `space` adds coordinates, on which nothing depends."""
    domain = {axis: [0, 1] for axis in space} | {"t": [0, 10]}
    problem = Problem(fields="u", equations=equation, domain=domain, unknowns=unknowns)
    data = gather(problem, {axis: 0 * T for axis in space} | {"t": T, "u": u + NOISE})
    result = search(problem, model, data, np.random.default_rng(0), silent)
    return result, result.best and result.likelihood.transform.values(result.best.z)


def positive(guess):
    return {"guess": guess, "min": 0}


def decay(t, k):
    return np.exp(-k * t)


def test_a_good_guess_takes_one_descent():
    model = ClosedForm(decay)
    result, values = searched(model, "u_t = -k*u", decay(T, 0.5), k=positive(0.4))
    assert result.status == Status.GOOD_FIT and values["k"] == pytest.approx(0.5, rel=0.02)
    assert len(model.solved) <= 4


@pytest.mark.parametrize(("background", "most_solves"), [(0.02, 20), (0.06, 30), (0.5, 120)])
def test_the_worse_a_wrong_equation_fits_the_longer_it_is_checked(background, most_solves):
    model = ClosedForm(decay)
    u = background + (1 - background) * decay(T, 1)
    result, values = searched(model, "u_t = -k*u", u, k=positive(1))
    rates = np.geomspace(0.01, 10, 2000)
    least_squares = rates[np.argmin(np.sum((decay(T, rates[:, None]) - u - NOISE) ** 2, axis=1))]
    assert result.status == Status.CONFIRMED and values["k"] == pytest.approx(least_squares, rel=0.02)
    assert len(model.solved) <= most_solves


def test_a_frequency_is_found_among_many_optima():
    def wave(t, w):
        return np.cos(w * t)

    result, values = searched(ClosedForm(wave), "u_t = w", wave(T, 3), w=positive(7))
    assert result.status == Status.GOOD_FIT and values["w"] == pytest.approx(3, rel=1e-3)


def test_a_narrow_range_far_from_zero_is_scanned_within_its_bounds():
    def pulse(t, year):
        return np.exp(-4 * (t + 2000 - year) ** 2)

    bounded = {"guess": 2001, "min": 2000, "max": 2010}
    result, values = searched(ClosedForm(pulse), "u_t = year*u", pulse(T, 2008), year=bounded)
    assert result.status == Status.GOOD_FIT and values["year"] == pytest.approx(2008, abs=0.01)


def test_solves_that_run_out_of_iterations_get_more():
    model = ClosedForm(decay, Failure.OVER_BUDGET)
    result, values = searched(model, "u_t = -k*u", decay(T, 0.5), k=positive(0.4))
    assert result.status == Status.GOOD_FIT and values["k"] == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize(("space", "solves"), [("x", 200), ("xyz", SearchOptions.least_solves)])
def test_the_budget_falls_with_the_number_of_coordinates(space, solves):
    model = ClosedForm(decay, Failure.NO_SOLUTION)
    result, _ = searched(model, "u_t = -k*u", decay(T, 0.5), space, k=positive(0.4))
    assert (result.status, result.best, len(model.solved)) == (Status.NO_SOLUTION, None, solves)
    assert not result.status.is_conclusive
