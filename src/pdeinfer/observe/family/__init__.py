"""Bayesian model averaging over a family of error models, about a linearised fit.

`members` lists the family with its prior, and `smooth` adds model error as a rival explanation. `evidence`
weighs the members on the rows that `rows` picks. `posterior` explores them, and `averaging` sums up
with the help of `projection`.
"""
