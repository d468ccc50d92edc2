"""Fields as a physics-informed neural network, and their linear response to a change of the equations."""
