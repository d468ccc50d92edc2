from dataclasses import replace

import numpy as np

import pdeinfer
from pdeinfer.priors import averaging


def test_groups_of_particles_may_have_fewer_draws_than_the_basis_has_components(decay, monkeypatch):
    few = replace(averaging.AVERAGING, min_particles=28, max_particles=28, draws=56)
    monkeypatch.setattr(averaging, "AVERAGING", few)
    t = np.linspace(0.2, 4.8, 20)
    truth = 2 * np.exp(-0.4 * t) + 0.2 * np.sin(4 * t)
    measured = truth + np.random.default_rng(1).normal(0, 0.02, 20)
    # Unless the noise is stated, so few particles may take the ripple for it.
    result = pdeinfer.fit(decay, {"t": t, "c": measured, "c_sd": np.full(20, 0.02)})
    assert result.posterior.factors.shape[1] > 8
    np.testing.assert_allclose(result.predict({"t": t}).c, truth, atol=0.08)
