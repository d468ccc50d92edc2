"""Functions of a real argument, for which SymPy's complex versions have the wrong derivatives."""

import sympy

_TINY = 1e-300  # keeps the logarithm of zero finite


class Abs(sympy.Abs):
    """The absolute value. SymPy's would split an argument such as `c**k` into real and imaginary parts."""

    @classmethod
    def eval(cls, argument: sympy.Expr) -> sympy.Expr | None:
        return abs(argument) if argument.is_Number else None

    def _eval_derivative(self, by: sympy.Symbol) -> sympy.Expr:
        return Sign(self.args[0]) * self.args[0].diff(by)


class Sign(sympy.sign):
    """The sign, whose derivative is taken as zero everywhere."""

    @classmethod
    def eval(cls, argument: sympy.Expr) -> sympy.Expr | None:
        return sympy.sign(argument) if argument.is_Number else None

    def _eval_derivative(self, by: sympy.Symbol) -> sympy.Expr:
        return sympy.S.Zero


class Power(sympy.Function):
    """A fractional power that is zero, with all its derivatives, where its base is zero.

    SymPy differentiates `c**n` to `n*c**n/c` and `c**n*log(c)`, which have no value there.
    """

    nargs = 2
    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        base, exponent = self.args
        if argindex == 1:
            return exponent * Power(base, exponent - 1)
        return self * sympy.log(sympy.Max(base, _TINY, evaluate=False))


class SmoothStep(sympy.Function):
    """`SmoothStep(x, n)` is the nth derivative of a smooth step.

    The step is a quintic from 0 at x = -1 to 1 at x = 1, and constant beyond.
    """

    nargs = 2
    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return SmoothStep(self.args[0], self.args[1] + 1)


class Gated(sympy.Function):
    """A weight times a formula, which need have no value where the weight is zero."""

    nargs = 2
    is_real = True

    @classmethod
    def eval(cls, weight: sympy.Expr, formula: sympy.Expr) -> sympy.Expr | None:
        return weight * formula if weight.is_Number or formula.is_Number else None

    def _eval_derivative(self, by: sympy.Symbol) -> sympy.Expr:
        weight, formula = self.args
        return Gated(weight.diff(by), formula) + Gated(weight, formula.diff(by))


def is_fractional_power(node: sympy.Basic) -> bool:
    """Whether it is a power of a variable whose exponent is a positive fraction, or may be one."""
    if not node.is_Pow or node.base.is_number:
        return False
    return not (node.exp.is_Integer or node.exp.is_negative)
