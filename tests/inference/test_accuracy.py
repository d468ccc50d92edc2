import numpy as np
import pytest

import pdeinfer

ROD = pdeinfer.Problem(
    fields="u",
    equations="u_xx = 2*u^3",
    conditions=["u = 1/(x + 0.2) at x = 0", "u = 1/(x + 0.2) at x = 1"],
    domain={"x": [0, 1]},
)


@pytest.mark.parametrize(("method", "accuracy"), [("solver", 1e-3), ("solver", 1e-9), ("pinn", 1e-9)])
def test_the_accuracy_that_is_asked_for_is_reached(method, accuracy, tmp_path):
    pdeinfer.solve(ROD, method=method, accuracy=accuracy).save(tmp_path / "r.nc")
    result = pdeinfer.load(tmp_path / "r.nc")
    table = result.predict(grid={"x": 500})
    assert result.converged
    assert np.sqrt(np.mean((table.u - 1 / (table.x + 0.2)) ** 2)) < accuracy * np.ptp(table.u)


def test_an_accuracy_that_is_out_of_reach_is_not_called_converged(monkeypatch):
    monkeypatch.setattr("pdeinfer.inference.refinement.COSTLY", 0)
    result = pdeinfer.solve(ROD, accuracy=1e-9)
    assert not result.converged and "Ask for less" in result.warnings[0]


@pytest.mark.parametrize(("conditions", "accuracy"), [(2, 0), (2, float("nan")), (2, "fine"), (1, 1e-6)])
def test_an_accuracy_that_means_nothing_is_refused(conditions, accuracy):
    entries = ROD.to_dict()
    with pytest.raises(pdeinfer.InputError, match="accuracy"):
        pdeinfer.solve(
            pdeinfer.Problem(**entries | {"conditions": entries["conditions"][:conditions]}),
            accuracy=accuracy,
        )
