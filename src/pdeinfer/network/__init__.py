"""Fields as a network: scaling, derivatives, collocation and residual Jacobians."""
