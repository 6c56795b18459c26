"""DeepXDE's `Model.train`. Its back end is fixed when it is first imported."""

import os
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from benchmarks.drivers import Entry, Seconds
from benchmarks.equations import helmholtz, navier_stokes
from benchmarks.works import Pinn


def imported(backend: str, autodiff: str) -> ModuleType:
    os.environ["DDE_BACKEND"] = backend
    import deepxde

    deepxde.config.set_default_autodiff(autodiff)
    return deepxde


def equation(dde: ModuleType, name: str) -> Callable:
    def values(result: Any) -> Any:
        return result[0] if isinstance(result, tuple) else result

    def residuals(x: Any, y: Any) -> Any:
        def slope(i: int, j: int) -> Any:
            return values(dde.grad.jacobian(y, x, i=i, j=j))

        def bend(i: int, j: int) -> Any:
            return values(dde.grad.hessian(y, x, component=i, i=j, j=j))

        if name == "wake":
            return navier_stokes(values(y)[:, :1], values(y)[:, 1:2], slope, bend)
        return helmholtz(x[:, :1], x[:, 1:], values(y), bend, dde.backend.sin)

    return residuals


def adam(work: Pinn, backend: str, autodiff: str) -> Entry:
    dde = imported(backend, autodiff)
    points, targets = work.fitted
    fitted = [dde.icbc.PointSetBC(points, targets[:, [i]], component=i) for i in range(targets.shape[1])]
    box = dde.geometry.Hypercube(work.low, work.high)
    data = dde.data.PDE(box, equation(dde, work.name), fitted, anchors=work.inside)
    weights = [work.weight] * (3 if work.name == "wake" else 1) + [1.0] * len(fitted)

    def built() -> Any:
        model = dde.Model(data, dde.nn.FNN(list(work.widths), "tanh", "Glorot normal"))
        model.compile("adam", lr=work.rate, loss_weights=weights, verbose=0)
        (_load_jax if backend == "jax" else _load_torch)(model, work)
        return model

    def answer() -> dict[str, float]:
        return (_answer_jax if backend == "jax" else _answer_torch)(built(), data.train_x)

    class Clock(dde.callbacks.Callback):
        """`train` begins and ends with a test, which a long run would hardly pay for, so those go untimed."""

        def on_train_begin(self) -> None:
            self.left, self.began = work.steps, time.perf_counter()

        def on_epoch_end(self) -> None:
            self.left -= 1
            if not self.left:
                if backend == "jax":
                    self.model.params[0]["params"]["denses_0"]["bias"].block_until_ready()
                self.seconds, self.model.stop_training = time.perf_counter() - self.began, True

    model, clock = built(), Clock()

    def call() -> Seconds:
        model.train(iterations=work.steps + 1, display_every=10**9, callbacks=[clock], verbose=0)
        return Seconds(clock.seconds)

    return Entry(call, answer, work.steps)


def _load_jax(model: Any, work: Pinn) -> None:
    layers = {f"denses_{i}": {"kernel": kernel, "bias": bias} for i, (kernel, bias) in enumerate(work.layers)}
    model.params[0] = {"params": layers}


def _load_torch(model: Any, work: Pinn) -> None:
    for linear, (kernel, bias) in zip(model.net.linears, work.layers, strict=True):
        for parameter, values in (linear.weight, kernel.T), (linear.bias, bias):
            parameter.data.copy_(parameter.new_tensor(values))


def _answer_jax(model: Any, points: Any) -> dict[str, float]:
    import jax
    import optax

    loss, gradient = jax.value_and_grad(lambda p: model.outputs_losses_train(p, points, None)[1].sum())(
        model.params
    )
    return {"loss": float(loss), "gradient": float(optax.tree.norm(gradient))}


def _answer_torch(model: Any, points: Any) -> dict[str, float]:
    from benchmarks.drivers.torch_loop import figures

    return figures(model.outputs_losses_train(points, None, None)[1].sum(), list(model.net.parameters()))
