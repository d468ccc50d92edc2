import numpy as np
import pytest
from scipy import linalg, stats

from pdeinfer import Problem
from pdeinfer.data.table import Readings
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.joint_model import Experiment, JointModel
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.response import listed_forcings

INDICES = [[0, 1], [0, 2], [3, 0]]  # of each experiment's two unknowns. All share the first.

LINE = Problem(fields="u", equations="u_x = 0", domain={"x": [0, 3]})


def models(rows, scale=1.0):
    return {"u": observation_model(LINE, rows, sd=scale)}


class Line:
    """Four cosines of model discrepancy, and then a slope and an intercept."""

    forcings = listed_forcings(
        [("even", 0, np.arange(4.0)[:, None], 0.0), ("unknowns", 0, np.zeros((2, 1)), 0.0)]
    )

    def of(self, name, points):
        yield slice(None), 0 * points[:, 0], np.hstack([np.cos(points * np.arange(4)), points, points**0])


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_one_gaussian_over_all_the_rows(seed):
    rng = np.random.default_rng(seed)
    rows = [Readings(rng.uniform(0, 3, (7, 1)), rng.normal(size=7), np.full(7, np.nan)) for _ in INDICES]
    settings = [Hyperposterior(LinearModel(Line(), models(readings), {"u": 1.0}), True) for readings in rows]
    model = JointModel([Experiment(s, slice(4, 6), i) for s, i in zip(settings, INDICES, strict=True)], 4)
    values = np.concatenate([readings.values for readings in rows])
    designs = [next(Line().of("u", readings.points))[2] for readings in rows]
    by_unknowns = np.vstack([d[:, 4:] @ np.eye(4)[i] for d, i in zip(designs, INDICES, strict=True)])

    def error_covariance(hyperparameters):
        blocks = []
        for setting, design, part in zip(settings, designs, model.parts, strict=True):
            (variances,), (noise,) = setting.hyperprior.variances(hyperparameters[None, part])
            blocks.append(design[:, :4] * variances[:4] @ design[:, :4].T + noise[0] * np.eye(7))
        return linalg.block_diag(*blocks)

    def exact(hyperparameters):
        covariance = error_covariance(hyperparameters) + by_unknowns @ by_unknowns.T
        return stats.multivariate_normal.logpdf(values, cov=covariance)

    first, second, direction = rng.uniform(0.8, 1.6, (3, model.parts[-1].stop))
    value, gradient = model.log_likelihood(first)
    assert value - model.log_likelihood(second)[0] == pytest.approx(exact(first) - exact(second), rel=1e-6)
    derivative = (exact(first + 1e-5 * direction) - exact(first - 1e-5 * direction)) / 2e-5
    assert gradient @ direction == pytest.approx(derivative, rel=1e-3)


def test_the_shared_slope_has_the_posterior_that_quadrature_gives():
    """Each experiment's likelihood of the slope is averaged over prior draws of its hyperparameters."""
    rng = np.random.default_rng(0)
    x = np.linspace(0.2, 3, 7)[:, None]
    design = next(Line().of("u", x))[2]
    slopes = np.linspace(-0.2, 1.2, 71)
    density = stats.norm.pdf(slopes)
    experiments = []
    for index, slope in enumerate([0.4, 0.5, 0.8]):
        values = slope * x[:, 0] + rng.normal(0, 0.2, len(x))
        rows = Readings(x, values, np.full(len(x), 0.2))
        hyperposterior = Hyperposterior(LinearModel(Line(), models(rows), {"u": 1.0}), True)
        experiments.append(Experiment(hyperposterior, slice(4, 6), [0, index + 1]))

        hyperprior = hyperposterior.hyperprior
        variances, _ = hyperprior.variances(rng.standard_normal((10_000, len(hyperprior))))
        variances[:, 4] = 0
        covariances = design * variances[:, None] @ design.T + 0.2**2 * np.eye(len(x))
        residuals = values[:, None] - x * slopes
        squares = np.sum(residuals * np.linalg.solve(covariances, residuals[None]), axis=1)
        density *= np.mean(np.exp(-squares / 2) / np.sqrt(np.linalg.det(covariances))[:, None], axis=0)
    mean = np.average(slopes, weights=density)
    sd = np.sqrt(np.average((slopes - mean) ** 2, weights=density))

    model = JointModel(experiments, 4)
    particles = [experiment.hyperposterior.sample(rng).particles for experiment in experiments]
    unknowns, coefficients = model.posterior(model.resampled(particles, rng), rng)
    for drawn, column in [(unknowns, 0), *((own, 4) for own in coefficients)]:
        assert drawn.mean[column] == pytest.approx(mean, abs=0.15 * sd)
        assert drawn.deviations[..., column].std() == pytest.approx(sd, rel=0.1)
