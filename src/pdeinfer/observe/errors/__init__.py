"""The kinds of error. `build` combines them into one `ObservationModel`.

`gaussian` and `counts` are distributions, and `censored` adds limits of detection. `lognormal` and
`cumulative` transform both the data and the prediction. `correlation` joins `serial`, `offsets`
and `spatial`.
"""
