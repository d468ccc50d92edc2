import numpy as np
import pytest

from pdeinfer.backends.common.radau import Step, tableau


def test_three_stages_have_the_published_nodes():
    np.testing.assert_allclose(tableau(3).stages, [(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_an_oscillator_converges_at_order_twice_the_stages_less_one(stages):
    def error(count):
        state = np.array([1.0, 0, 0]).reshape(3, 1, 1)
        for _ in range(count):
            step = Step.after(0, 3 / count, state, stages)
            load = step.histories[2][0] + step.histories[0][0]
            increments = -np.linalg.solve(step.powers[2] + np.eye(stages), load)
            state = np.array([derivative[None, -1] for derivative in step.derivatives(increments, 0)])
        return np.hypot(state[0].item() - np.cos(3), state[1].item() + np.sin(3))

    assert np.log2(error(6) / error(12)) == pytest.approx(2 * stages - 1, abs=0.1)
