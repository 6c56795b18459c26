"""PINNs in plain PyTorch: by `autograd.grad`, and by `torch.func`, which alone can be compiled."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, func

from benchmarks.drivers import Entry
from benchmarks.drivers.torch_loop import DEVICE, adam_steps, figures, on_device
from benchmarks.equations import helmholtz, navier_stokes
from benchmarks.works import MODES, Meta, Pinn

# `derive(network, points, second)` gives the outputs, their slopes, and their bends along the axes `second`.
Derive = Callable[[Callable, Tensor, tuple[int, ...]], tuple[Tensor, Callable, Callable]]


def network(weights: list[Tensor], x: Tensor) -> Tensor:
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = torch.tanh(torch.addmm(bias, x, kernel))
    return torch.addmm(weights[-1], x, weights[-2])


def in_reverse(function: Callable, points: Tensor, second: tuple[int, ...]) -> tuple:
    points = points.detach().requires_grad_()
    values = function(points)

    def gradient(column: Tensor) -> Tensor:
        return torch.autograd.grad(column.sum(), points, create_graph=True)[0]

    slopes = [gradient(column) for column in values.unbind(1)]
    return values, lambda i, j: slopes[i][:, j], lambda i, j: gradient(slopes[i][:, j])[:, j]


def forwards(function: Callable, points: Tensor, second: tuple[int, ...]) -> tuple:
    slopes, bends = {}, {}
    for axis, direction in enumerate(torch.eye(points.shape[1], device=DEVICE)):
        tangent = (direction.repeat(len(points), 1),)

        def along(x: Tensor, tangent: tuple = tangent) -> tuple[Tensor, Tensor]:
            return func.jvp(function, (x,), tangent)

        if axis in second:
            (values, slopes[axis]), (_, bends[axis]) = func.jvp(along, (points,), tangent)
        else:
            values, slopes[axis] = along(points)
    return values, lambda i, j: slopes[j][:, i], lambda i, j: bends[j][:, i]


def loss_of(work: Pinn, derive: Derive) -> Callable[..., Tensor]:
    inside, fitted, targets = on_device(work.inside, *work.fitted)

    def loss(weights: list[Tensor], modes: Tensor | tuple = MODES) -> Tensor:
        wake = work.name == "wake"
        values, slope, bend = derive(partial(network, weights), inside, (1, 2) if wake else (0, 1))
        if wake:
            residuals = navier_stokes(values[:, 0], values[:, 1], slope, bend)
        else:
            residuals = [helmholtz(*inside.unbind(1), values[:, 0], bend, torch.sin, modes)]
        misfit = network(weights, fitted)[:, : targets.shape[1]] - targets
        return work.weight * sum(r.square().mean() for r in residuals) + misfit.square().mean(0).sum()

    return loss


def weights_of(work: Pinn) -> list[Tensor]:
    return [part.requires_grad_() for layer in work.layers for part in on_device(*layer)]


def adam(work: Pinn, compiled: bool = False) -> Entry:
    loss = torch.compile(loss_of(work, forwards)) if compiled else loss_of(work, in_reverse)

    def answer() -> dict[str, float]:
        weights = weights_of(work)
        return figures(loss(weights), weights)

    weights = weights_of(work)
    return Entry(adam_steps(lambda: loss(weights), weights, work.rate, work.steps), answer, work.steps)


def meta(work: Meta) -> Entry:
    """Not compiled: what PyTorch 2.13 compiles of this step, in minutes, crashes the process."""
    loss, tasks = loss_of(work.pinn, forwards), torch.tensor(work.tasks, device=DEVICE).float()

    def adapted_loss(weights: list[Tensor], modes: Tensor) -> Tensor:
        gradient = func.grad(loss)(weights, modes)
        return loss([w - work.inner_rate * g for w, g in zip(weights, gradient, strict=True)], modes)

    step = func.grad_and_value(lambda weights: func.vmap(adapted_loss, (None, 0))(weights, tasks).mean())
    weights = [part.detach() for part in weights_of(work.pinn)]
    optimizer = torch.optim.Adam(weights, work.pinn.rate, fused=True)

    def call() -> float:
        for _ in range(work.steps):
            gradient, value = step(weights)
            for part, own in zip(weights, gradient, strict=True):
                part.grad = own.contiguous()
            optimizer.step()
        return value.item()

    def answer() -> dict[str, float]:
        gradient, value = step([part.detach() for part in weights_of(work.pinn)])
        return {"loss": value.item(), "gradient": math.hypot(*(part.norm().item() for part in gradient))}

    return Entry(call, answer, work.steps)
