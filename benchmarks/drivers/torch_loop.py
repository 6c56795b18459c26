"""What the PyTorch drivers share."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def on_device(*arrays: np.ndarray) -> list[Tensor]:
    return [torch.tensor(np.ascontiguousarray(array), device=DEVICE) for array in arrays]


def adam_steps(loss: Callable[[], Tensor], weights: Sequence[Tensor], rate: float, steps: int) -> Callable:
    fused = not any(part.is_complex() for part in weights)
    optimizer = torch.optim.Adam(weights, rate, fused=fused, foreach=not fused)

    def call() -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            value = loss()
            value.backward(inputs=list(weights))
            optimizer.step()
        return value.item()

    return call


def figures(loss: Tensor, weights: Sequence[Tensor]) -> dict[str, float]:
    gradient = torch.autograd.grad(loss, weights)
    return {"loss": loss.item(), "gradient": math.hypot(*(part.norm().item() for part in gradient))}
