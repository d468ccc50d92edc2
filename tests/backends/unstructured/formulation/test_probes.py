import sympy

from pdeinfer.backends.unstructured.formulation.probes import Probes


def test_a_narrow_peak_does_not_make_a_coefficient_pass_for_zero():
    x, y = sympy.symbols("x y", real=True)
    coefficient = 1 - sympy.exp(-5000 * (x - 0.1) ** 2 - 5000 * y**2) / 2
    assert not Probes({}).is_zero(coefficient)
    assert Probes({}).is_zero(coefficient * (x + y) - coefficient * x - coefficient * y)
