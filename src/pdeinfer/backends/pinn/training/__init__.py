"""Training a network on the physics alone, or together with the data."""
