"""Definitions that look beyond one point: integrals with their quadrature, and sensors."""
