"""The inputs that every library gets, in NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

# Each layer's (inputs, outputs) matrix and its bias.
Layers = list[tuple[np.ndarray, np.ndarray]]


def _layer(rng: np.random.Generator, inputs: int, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    kernel = rng.normal(0, math.sqrt(2 / (inputs + outputs)), (inputs, outputs))
    return np.float32(kernel), np.float32(rng.normal(0, 0.1, outputs))


@dataclass(frozen=True)
class Pinn:
    """A float32 tanh network on `count` points inside a box and as many `fitted` to targets.

    The loss is `weight` times the residuals' mean squares, plus each fitted field's.
    """

    name: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    widths: tuple[int, ...]
    count: int
    steps: int
    weight: float = 0.01
    rate: float = 1e-3

    @property
    def layers(self) -> Layers:
        rng = np.random.default_rng(0)
        return [_layer(rng, *sizes) for sizes in pairwise(self.widths)]

    @property
    def inside(self) -> np.ndarray:
        return self.points(1)

    @property
    def fitted(self) -> tuple[np.ndarray, np.ndarray]:
        """Helmholtz's walls, one after another, or readings of a velocity over t, x and y."""
        points = self.points(2)
        if self.name == "wake":
            t, x, y = points.T
            return points, np.stack([np.cos(x - t) * np.sin(y), -np.sin(x - t) * np.cos(y)], axis=1)
        for wall, own in enumerate(np.split(points, 4)):
            own[:, wall // 2] = (self.low, self.high)[wall % 2][wall // 2]
        return points, np.zeros((self.count, 1), np.float32)

    def points(self, seed: int) -> np.ndarray:
        return np.float32(
            np.random.default_rng(seed).uniform(self.low, self.high, (self.count, len(self.low)))
        )


HELMHOLTZ = Pinn("helmholtz", (-1, -1), (1, 1), (2, *[50] * 5, 1), count=1000, steps=40)
WAKE = Pinn("wake", (0, 1, -2), (20, 8, 2), (3, *[50] * 7, 3), count=5000, steps=10)
MODES, VISCOSITY = (6, 6), 0.01


@dataclass(frozen=True)
class Meta:
    """Second-order MAML with one inner step, on Helmholtz with each of the `tasks` as its modes."""

    pinn: Pinn = HELMHOLTZ
    tasks: tuple[tuple[int, int], ...] = ((1, 1), (1, 3), (1, 5))
    inner_rate: float = 1e-3
    steps: int = 10


@dataclass(frozen=True)
class Operator:
    """An FNO of four layers from one window of frames to the next, trained by Adam on the root mean square.

    `modes` are counted as `jp.nn.FNO` counts them. Each axis gets a coordinate channel.
    """

    grid: tuple[int, ...]
    width: int
    modes: int
    batch: int
    steps: int
    window: int = 20
    head: int = 128
    rate: float = 1e-3

    @cached_property
    def frames(self) -> np.ndarray:
        """(batch, 2 * window, *grid): the inputs, then the targets."""
        return np.random.default_rng(0).standard_normal((self.batch, 2 * self.window, *self.grid), np.float32)

    @property
    def inputs(self) -> np.ndarray:
        """With the coordinates, as (batch, channels, *grid)."""
        axes = [np.linspace(0, 1, size, endpoint=len(self.grid) == 1) for size in self.grid]
        places = np.float32([np.meshgrid(*axes, indexing="ij")] * self.batch)
        return np.concatenate([self.frames[:, : self.window], places], axis=1)

    @property
    def layers(self) -> Layers:
        """The lift, the four pointwise layers, and the two of the head."""
        rng, widths = np.random.default_rng(1), (self.window + len(self.grid), *[self.width] * 5)
        return [_layer(rng, *sizes) for sizes in pairwise((*widths, self.head, self.window))]

    @property
    def kernels(self) -> np.ndarray:
        """Complex, as (layer, *modes, inputs, outputs), with the modes in the FFT's order."""
        shape = 4, *[2 * self.modes] * (len(self.grid) - 1), self.modes, self.width, self.width, 2
        return np.complex64(np.random.default_rng(2).normal(0, self.width**-0.5, shape) @ [1, 1j])


FNO_1D = Operator((64,), width=64, modes=16, batch=200, steps=10)
FNO_2D = Operator((64, 64), width=32, modes=12, batch=20, steps=3)


@dataclass(frozen=True)
class Rollout:
    """PIANO at the paper's size on E1, embedding included, against the paper's plain FNO of that size."""

    plain: Operator = Operator((64,), width=75, modes=16, batch=200, steps=1)
    calls: int = 11


@dataclass(frozen=True)
class Spectral:
    """One spectral layer, forward and backward."""

    batch: int
    grid: tuple[int, ...]
    modes: int
    channels: int


@dataclass(frozen=True)
class Simulation:
    """Trajectories from `starts`, with one `force` on the grid, and the `truth` from a finer grid.

    A peer takes the longest step with which its error is at most `allowed`.
    """

    starts: np.ndarray
    times: np.ndarray
    diffusivity: float
    force: np.ndarray
    truth: np.ndarray
    allowed: float = math.inf
    extent: tuple[float, float] = (0, 1)

    def error(self, frames: np.ndarray) -> float:
        """Relative L2, of the first trajectories."""
        truth = self.truth[: len(frames)]
        with np.errstate(all="ignore"):  # too long a step blows up
            return float(np.linalg.norm(frames - truth) / np.linalg.norm(truth))

    def coarsest(self, with_steps: Callable[[int], Callable[[], np.ndarray]]) -> Callable[[], np.ndarray]:
        """Of the calls with so many steps to a frame."""
        for steps in 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128:
            if self.error((call := with_steps(steps))()) <= self.allowed:
                return call
        raise ValueError(f"No step gives an error of {self.allowed:.1e}.")
