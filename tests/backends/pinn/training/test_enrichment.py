import numpy as np
import pandas as pd

import pdeinfer
from benchmarks.equations import CASES
from pdeinfer.backends.pinn.training import solving
from pdeinfer.backends.pinn.training.rounds import Training


def test_modes_take_over_from_a_network_that_stalls(monkeypatch, tmp_path):
    # In four coordinates, where this happens unaided, the test would take minutes.
    monkeypatch.setattr(solving, "_MANY_COORDINATES", 3)
    monkeypatch.setattr(Training, "round", lambda self, **_: self.errors.append(self.error))
    entries, exact = CASES["vortex"]
    result = pdeinfer.solve(pdeinfer.Problem(**entries), method="pinn")
    table = result.predict(grid={"x": 9, "y": 8, "t": 5})
    assert result.converged and len(set(result.posterior.tangent.modes)) == 3
    np.testing.assert_allclose(table[["u", "v", "p"]].T, exact(table.x, table.y, table.t), atol=3e-3)

    result.save(tmp_path / "r.nc")
    pd.testing.assert_frame_equal(pdeinfer.load(tmp_path / "r.nc").predict(table), table)
