"""A separable network: a subnetwork for each coordinate, and a tensor of weights on their outputs' products.

It has up to several hundred thousand weights, and is trained without forming a matrix.
"""
