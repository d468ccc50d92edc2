"""The network itself: its inputs, weights and derivatives, and its linearisation."""
