"""The measurements' errors, and the likelihood of a prediction.

`model` defines the `ObservationModel`, and `independent` implements it. `noise` chooses one for a quantity's
rows, and fits the unknowns of the `formulas` for the noise. `likelihood` joins them to a forward model.
"""
