"""Fields as a physics-informed neural network. `backend` is its one entrance, and `options` its policy."""
