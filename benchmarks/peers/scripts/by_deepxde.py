"""DeepXDE on PyTorch, with the recipe of Jekic et al.: 4 x 20, and 4,000 steps each of Adam and L-BFGS.

Adam ends early if it would take over 40% of the time that is given.
A turbulent flow gets 4 x 50, and no limit on its steps.
"""

import functools

import deepxde as dde
import numpy as np
import task
import torch

dde.config.set_random_seed(0)
logs = {name: dde.Variable(float(np.log(guess))) for name, guess in task.GUESSES.items()}
axes = list(task.DOMAIN)
width, steps = (50, 10**6) if task.NAME == "tracks" else (20, 4000)


def equations(points, fields):
    @functools.cache
    def d(name):
        if name in logs:
            return torch.exp(logs[name])
        if name in axes:
            return points[:, [axes.index(name)]]
        if name in task.FIELDS:
            return fields[:, [task.FIELDS.index(name)]]
        return dde.grad.jacobian(d(name[:-1].rstrip("_")), points, i=0, j=axes.index(name[-1]))

    return task.residuals(d)


class Record(dde.callbacks.Callback):
    def on_epoch_end(self):
        if self.model.train_state.step % 200 == 0 or self.model.opt_name == "L-BFGS":
            task.record(self.model.predict, [torch.exp(log).item() for log in logs.values()])


given = [
    dde.icbc.PointSetBC(rows[:, : task.AXES], rows[:, [task.AXES + field]], component=field)
    for rows in task.GIVEN
    for field in range(task.MEASURED)
]
data = dde.data.PDE(dde.geometry.Hypercube(task.LOW, task.HIGH), equations, given, num_domain=2540)
network = dde.nn.FNN(
    [task.AXES + len(task.PERIODIC), *[width] * 4, len(task.FIELDS)], "tanh", "Glorot normal"
)
network.apply_feature_transform(lambda points: task.features(points, torch))
model = dde.Model(data, network)
model.compile("adam", lr=1e-3, external_trainable_variables=list(logs.values()))
model.train(
    iterations=steps, callbacks=[Record(), dde.callbacks.Timer(0.4 * task.SECONDS / 60)], display_every=10**6
)
dde.optimizers.set_LBFGS_options(maxiter=steps, gtol=0)
dde.optimizers.config.LBFGS_options.update(iter_per_step=200, fun_per_step=300)
model.compile("L-BFGS", external_trainable_variables=list(logs.values()))
model.train(callbacks=[Record()], display_every=10**6)
