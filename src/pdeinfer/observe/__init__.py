"""The measurements' errors, and the likelihood of a prediction.

`model` defines the `ObservationModel`, `errors` implements it, and `family` learns which one some rows have.
`noise` fits the unknowns of the `formulas` for the noise. `likelihood` joins them to a forward model.
"""
