"""DeepXDE in the race of `benchmarks.solving.race`."""

from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.drivers.deepxde_pinn import imported

POINTS = 2500, 400
dde = imported("pytorch", "reverse")


def train(residuals: Callable, points: Any) -> Iterator[Callable]:
    """Adam and then L-BFGS, in float64, as in DeepXDE's own examples. It yields the network as it learns."""
    import torch

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)

    def equations(x: Any, y: Any) -> list:
        def d(field: int, *axes: int) -> Any:
            if len(axes) == 2:
                return dde.grad.hessian(y, x, component=field, i=axes[0], j=axes[1])
            return dde.grad.jacobian(y, x, i=field, j=axes[0]) if axes else y[:, field : field + 1]

        return residuals(x[:, :1], x[:, 1:], d, torch)

    fields, low, high = points.values.shape[1], points.edge.min(axis=0), points.edge.max(axis=0)
    edges = [dde.icbc.PointSetBC(points.edge, points.values[:, [i]], component=i) for i in range(fields)]
    network = dde.nn.FNN([2, 32, 32, 32, fields], "tanh", "Glorot normal")
    middle, stretch = torch.tensor((low + high) / 2), torch.tensor(4 / (high - low))
    network.apply_feature_transform(lambda x: (x - middle) * stretch)
    data = dde.data.PDE(dde.geometry.Rectangle(low, high), equations, edges, anchors=points.inside)
    model = dde.Model(data, network)
    model.compile("adam", lr=3e-3, verbose=0)
    for _ in range(4):
        model.train(iterations=100, verbose=0)
        yield model.predict
    dde.optimizers.set_LBFGS_options(gtol=0, maxiter=100)
    model.compile("L-BFGS", verbose=0)
    while True:
        model.train(verbose=0)
        yield model.predict
