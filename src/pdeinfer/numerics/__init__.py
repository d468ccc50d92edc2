"""Optimisers, samplers and linear algebra. Nothing here knows about equations."""

from pdeinfer.numerics.levenberg_marquardt import State, descend
from pdeinfer.numerics.normal_equations import add_gram
from pdeinfer.numerics.threads import one_thread, threads_for

__all__ = ["State", "add_gram", "descend", "one_thread", "threads_for"]
