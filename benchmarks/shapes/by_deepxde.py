"""The forward problems of the shape cases by DeepXDE: python by_deepxde.py CASE REFERENCE.csv SECONDS

The network is PINNacle's (Hao et al. 2024) at half the width: 5 x 50. Adam takes 40% of the processor time
that is given, and L-BFGS the rest. It prints the seconds and the relative error as it goes.
"""

import sys
import time

import deepxde as dde
import numpy as np
import torch
from deepxde.geometry import Cuboid, Disk, Rectangle, Sphere


def d(fields, points, field, *axes):
    first = dde.grad.jacobian(fields, points, i=field, j=axes[0])
    return dde.grad.jacobian(first, points, i=0, j=axes[1]) if axes[1:] else first


def laplacian(fields, points, field):
    return sum(d(fields, points, field, axis, axis) for axis in range(points.shape[1]))


def without(shape, holes):
    for hole in holes:
        shape = shape - hole
    return shape


def screened():
    def equation(points, u):
        x, y = points.split(1, dim=1)
        source = 10 * (17 + x**2 + y**2) * torch.sin(np.pi * x) * torch.sin(4 * np.pi * y)
        return (64 * u - laplacian(u, points, 0) - source) / 64

    discs = [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)]
    shape = without(Rectangle([-1, -1], [1, 1]), [Disk(centre, radius) for *centre, radius in discs])

    def value(points):
        return np.where(np.abs(points).max(axis=1, keepdims=True) > 0.999, 0.2, 1.0)

    return shape, equation, [dde.icbc.DirichletBC(shape, value, lambda _, on: on)], 1


def flow(shape, viscosity, inflow, length, outlet):
    def equations(points, fields):
        u, v, _ = fields.split(1, dim=1)
        momentum = [
            u * d(fields, points, i, 0)
            + v * d(fields, points, i, 1)
            + d(fields, points, 2, i)
            - viscosity * laplacian(fields, points, i)
            for i in (0, 1)
        ]
        return [*momentum, d(fields, points, 0, 0) + d(fields, points, 1, 1)]

    def is_outlet(point, on):
        return on and np.isclose(point[0], length)

    def is_given(point, on):
        return on and not is_outlet(point, on)

    conditions = [
        dde.icbc.DirichletBC(
            shape, lambda points: inflow(points[:, 1:]) * (points[:, :1] < 1e-6), is_given, 0
        ),
        dde.icbc.DirichletBC(shape, lambda points: 0, is_given, 1),
        *(dde.icbc.OperatorBC(shape, residual, is_outlet) for residual in outlet),
    ]
    return shape, equations, conditions, 3


def step():
    shape = Rectangle([0, 0], [4, 2]) - Rectangle([-1, 1], [2, 3])
    outlet = [lambda x, f, _: f[:, 2:] - 0.01 * d(f, x, 0, 0), lambda x, f, _: d(f, x, 1, 0)]
    return flow(shape, 0.01, lambda y: 4 * y * (1 - y), 4, outlet)


def two_cylinders():
    shape = without(Rectangle([0, 0], [8, 8]), [Disk([6, 6], 1), Disk([2, 1], 0.5)])
    outlet = [lambda x, f, _: f[:, 2:] - 2 * d(f, x, 0, 0), lambda x, f, _: d(f, x, 0, 1) + d(f, x, 1, 0)]
    return flow(shape, 1.0, lambda y: y * (8 - y) / 16, 8, outlet)


def cheese():
    def equation(points, u):
        x, y, z = points.split(1, dim=1)
        waves = torch.sin(np.pi * x), torch.sin(10 * np.pi * y), torch.sin(5 * np.pi * z)
        s = x**2 + y**2 + z**2
        source = 20 * torch.exp(sum(waves)) * (s - 1) / (s + 1) + 100 * waves[0] * waves[1] * waves[2]
        return (torch.where(z < 0.5, 64, 100) * u - laplacian(u, points, 0) - source) / 64

    balls = [(0.4, 0.3, 0.6, 0.2), (0.6, 0.7, 0.6, 0.2), (0.2, 0.8, 0.7, 0.1), (0.6, 0.2, 0.3, 0.1)]
    shape = without(Cuboid([0, 0, 0], [1, 1, 1]), [Sphere(centre, radius) for *centre, radius in balls])
    return shape, equation, [dde.icbc.NeumannBC(shape, lambda points: 0, lambda _, on: on)], 1


class Record(dde.callbacks.Callback):
    def __init__(self, points, truth, until):
        super().__init__()
        self.points, self.truth, self.until = points, truth, until

    def on_epoch_end(self):
        seconds = time.process_time() - STARTED
        self.model.stop_training = seconds > self.until
        if self.model.stop_training or self.model.opt_name == "L-BFGS":
            fields = self.model.predict(self.points)[:, : self.truth.shape[1]]
            print("error", seconds, np.linalg.norm(fields - self.truth) / np.linalg.norm(self.truth))


STARTED = time.process_time()
dde.config.set_random_seed(0)
shape, equations, conditions, field_count = globals()[sys.argv[1].replace("-", "_")]()
points, truth = np.hsplit(np.loadtxt(sys.argv[2], delimiter=",", skiprows=1), [shape.dim])
limit = float(sys.argv[3])
data = dde.data.PDE(shape, equations, conditions, num_domain=2048, num_boundary=512)
network = dde.nn.FNN([shape.dim, *[50] * 5, field_count], "tanh", "Glorot normal")
low, high = (torch.tensor(corner, dtype=torch.float32) for corner in shape.bbox)
network.apply_feature_transform(lambda x: 2 * (x - low) / (high - low) - 1)
model = dde.Model(data, network)
model.compile("adam", lr=1e-3)
model.train(iterations=10**6, callbacks=[Record(points, truth, 0.4 * limit)], display_every=10**6)
dde.optimizers.set_LBFGS_options(maxiter=10**6, gtol=0)
dde.optimizers.config.LBFGS_options.update(iter_per_step=50, fun_per_step=75)
model.compile("L-BFGS")
model.train(callbacks=[Record(points, truth, limit)], display_every=10**6)
