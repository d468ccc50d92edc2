"""Damped Gauss-Newton and its stopping rule. Nothing here knows about equations."""

from pdeinfer.optimize.levenberg_marquardt import State, descend, gram

__all__ = ["State", "descend", "gram"]
