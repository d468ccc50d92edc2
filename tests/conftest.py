import os
from pathlib import Path

# The tests run in parallel processes, which would fight over BLAS threads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["MPLBACKEND"] = "agg"
os.environ["JAX_COMPILATION_CACHE_DIR"] = ""

import numpy as np
import pytest
from hypothesis import settings

import pdeinfer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("other people's data is not distributed with pdeinfer, and ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def decay():
    return pdeinfer.Problem(
        fields=["c"],
        equations=["c_t = -k*c"],
        conditions=["c = 2 at t = 0"],
        domain={"t": [0, 5]},
        constants={"k": 0.4},
        define={"rate": "-c_t"},
        units={"t": "s"},
    )


@pytest.fixture(scope="session")
def decay_fit(decay):
    """The truth decays at the rate 0.7, and not 0.4."""
    t = np.linspace(0.2, 4.8, 20)
    return pdeinfer.fit(
        decay, {"t": t, "c": 2 * np.exp(-0.7 * t) + np.random.default_rng(1).normal(0, 0.02, 20)}
    )
