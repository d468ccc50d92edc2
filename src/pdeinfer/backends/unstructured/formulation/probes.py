"""Identities between expressions, tested at random states: SymPy would take far longer to prove them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from pdeinfer.model import Slot
from pdeinfer.model.symbolic.functions import functions_in
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.real_functions import Abs
from pdeinfer.model.symbolic.symbols import is_slot, partial, slots_of, symbol

COUNT = 24
ROUNDING = 1e-9  # a sum that is smaller than this, beside its terms, is zero
_MAGNITUDES = (1.0, 10.0, 1000.0)  # of the states. Some formulas have a value only for large ones.

derivative = lru_cache(8192)(partial)


@dataclass(frozen=True)
class Probes:
    """`COUNT` points of the domain or its boundary. Each symbol that is not `known` is random there."""

    known: Mapping[sympy.Symbol, Any]

    def given(self, more: Mapping[sympy.Symbol, Any]) -> "Probes":
        return Probes({**self.known, **more})

    def inputs(self, expression: sympy.Expr) -> dict[sympy.Symbol, Any]:
        inputs = {variable: self._value(variable) for variable in expression.free_symbols}
        for name, function in functions_in(expression).items():
            inputs[symbol(name)] = [0.01] * len(function.coefficients)
        return inputs

    def __call__(self, expression: sympy.Expr) -> np.ndarray:
        """The values, with NaN for those that are not finite."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(evaluate(expression, self.inputs(expression)), COUNT)
        return np.where(np.isfinite(values), values, np.nan)

    def _value(self, variable: sympy.Symbol) -> Any:
        if variable in self.known:
            return self.known[variable]
        values = _random(variable.name)
        return values * np.resize(_MAGNITUDES, COUNT) if is_slot(variable) else values

    def is_zero(self, expression: sympy.Expr) -> bool:
        if expression.is_Number:
            return bool(expression.is_zero)
        values = np.abs(self(expression))
        is_large = values > ROUNDING * self(_without_cancellation(expression))
        return not is_large.any() and not np.isnan(values).all()

    def simplified(self, expression: sympy.Expr) -> sympy.Expr:
        """Zero, if the expression is that."""
        return sympy.S.Zero if self.is_zero(expression) else expression

    def coefficient(self, expression: sympy.Expr, slot: Slot) -> sympy.Expr:
        """The derivative by a slot."""
        if not expression.has(slot.symbol):
            return sympy.S.Zero
        return self.simplified(derivative(expression, slot.symbol))

    def without_cancelled_terms(self, expression: sympy.Expr) -> sympy.Expr:
        """Remove each derivative of a field that only appears in linear terms which sum to zero."""
        cancelled = {}
        for slot in slots_of(expression):
            coefficient = derivative(expression, slot.symbol)
            if not coefficient.has(slot.symbol) and self.is_zero(coefficient):
                cancelled[slot.symbol] = sympy.S.Zero
        return expression.xreplace(cancelled)

    def rank(self, rows: Sequence[Sequence[sympy.Expr]]) -> int:
        """The greatest rank of a matrix at any of the points."""
        if not rows or not rows[0]:
            return 0
        matrices = np.nan_to_num([[self(entry) for entry in row] for row in rows]).transpose(2, 0, 1)
        return int(np.linalg.matrix_rank(equilibrated(matrices)[0], ROUNDING).max())


def _without_cancellation(expression: sympy.Expr) -> sympy.Expr:
    """The size that its terms would add up to. Those in a function, such as an exponent, keep their signs."""
    if expression.is_Add or expression.is_Mul:
        return expression.func(*map(_without_cancellation, expression.args))
    if expression.is_Pow and expression.exp.is_Number and expression.exp > 0:
        return _without_cancellation(expression.base) ** expression.exp
    if isinstance(expression, sympy.Piecewise):
        return sympy.Piecewise(*((_without_cancellation(value), test) for value, test in expression.args))
    return Abs(expression)


def equilibrated(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale rows and columns to a size of about 1, by Ruiz's iteration. Also gives the columns' factors."""
    factors = np.ones(matrices.shape[-1])
    for _ in range(12):
        row_sizes = np.sqrt(np.abs(matrices).max(axis=-1, keepdims=True))
        column_sizes = np.sqrt(np.abs(matrices).max(axis=-2, keepdims=True))
        row_sizes[row_sizes == 0] = 1
        column_sizes[column_sizes == 0] = 1
        matrices = matrices / row_sizes / column_sizes
        factors = factors / column_sizes
    return matrices, factors


@lru_cache(1024)
def _random(name: str) -> np.ndarray:
    """Numbers that are the same for the same name, and clear of 0 and 1, at which terms often vanish."""
    return np.random.default_rng(list(name.encode())).uniform(0.3, 0.7, COUNT)
