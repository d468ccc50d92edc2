import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.backends.pinn.model import NetworkModel
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.data.gather import gather
from pdeinfer.estimate.pooled import plausible

T = np.linspace(0, 3, 50)
EXACT = np.cos(2 * T)


def predicted(noise):
    problem = Problem(
        fields="y",
        equations="y_tt = -k*y",
        conditions=["y = 1 at t = 0", "y_t = 0 at t = 0"],
        domain={"t": [0, 3]},
        unknowns={"k": {"guess": 4, "min": 0}},
    )
    rng = np.random.default_rng(0)
    data = gather(problem, {"t": T, "y": EXACT + rng.normal(0, noise, len(T))})
    model = NetworkModel(problem, plausible(problem, data, rng).transform, None, data, 0, Progress())
    return model.predict({"k": 4.0}, data)


def test_a_draft_has_the_values_and_their_sensitivities():
    prediction = predicted(0.0)
    assert prediction.fields.trained.is_draft
    np.testing.assert_allclose(prediction.values["y"], EXACT, atol=1e-4)
    np.testing.assert_allclose(prediction.jacobians["y"][:, 0], -T * np.sin(2 * T) / 4, atol=1e-3)


@pytest.mark.parametrize(
    ("error", "noise", "is_kept"), [(5e-4, 0.1, True), (5e-4, 0.001, False), (3e-3, 1, False)]
)
def test_a_draft_is_kept_only_if_its_error_is_small_and_hidden_by_the_noise(
    error, noise, is_kept, monkeypatch
):
    monkeypatch.setattr("pdeinfer.backends.pinn.model.network_error", lambda *_: error)
    assert predicted(noise).fields.trained.is_draft == is_kept
