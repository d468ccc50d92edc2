"""Damped Gauss-Newton and its stopping rule. Nothing here knows about equations."""

from pdeinfer.optimize.levenberg_marquardt import State, descend
from pdeinfer.optimize.normal import add_gram
from pdeinfer.optimize.threads import one_thread, threads_for

__all__ = ["State", "add_gram", "descend", "one_thread", "threads_for"]
