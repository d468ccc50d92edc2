import jax
import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer import InputError, WeightPrior
from pdeinfer.backends.pinn.representation.network import Network


def test_the_priors_follow_the_paper():
    network = Network(None, (1, 2, 1), np.array([1.0, -2, 3, 4, 5, 6, 7]))
    counts = np.array([4, 4, 4, 4, 3, 3, 3])
    np.testing.assert_allclose(WeightPrior("fixed").moments(network), [network.weights, np.full(7, 0.0025)])
    np.testing.assert_allclose(
        WeightPrior("relative", 0.5).moments(network)[1], 0.5 / counts * abs(network.weights)
    )
    np.testing.assert_allclose(WeightPrior("vague").moments(network), [np.zeros(7), np.ones(7)])
    np.testing.assert_allclose(WeightPrior("vague-by-layer").moments(network)[1] ** 2, 1 / counts)
    assert WeightPrior(published=True).schedule(50) == (4, 10_000)
    assert WeightPrior("fixed").schedule(50) == (50, 2000) and WeightPrior("fixed").first_rate(50) == 0.01
    assert WeightPrior("vague").schedule(50) == (50, 20_000) and WeightPrior("vague").first_rate(50) == 0.001


@pytest.mark.parametrize("settings", [{"kind": "wide"}, {"size": -1}, {"hidden": ()}, {"hidden": (200, 200)}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        WeightPrior(**settings).checked()


def test_physics_beats_a_vague_prior_and_the_result_is_saved_whole(decay, tmp_path):
    t, grid = np.linspace(0.1, 2.5, 30), np.linspace(0, 5, 50)
    data = {"t": t, "c": 2 * np.exp(-0.4 * t) + np.random.default_rng(0).normal(0, 0.1, 30)}
    informed, vague = (
        pdeinfer.fit(decay, data, prior=WeightPrior(kind, hidden=(8, 8))) for kind in ("fixed", "vague")
    )
    errors = [np.mean((r.predict({"t": grid}).c - 2 * np.exp(-0.4 * grid)) ** 2) for r in (informed, vague)]
    assert errors[0] < min(1e-3, errors[1] / 10)
    assert 0.06 < informed.noise["c"] < 0.2
    assert not jax.config.jax_enable_x64

    informed.save(tmp_path / "r.nc")
    again = pdeinfer.load(tmp_path / "r.nc")
    assert again.settings == informed.settings
    pd.testing.assert_frame_equal(again.predict({"t": grid}), informed.predict({"t": grid}))
