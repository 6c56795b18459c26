"""An even grid on a periodic box, and its Fourier modes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


@dataclass(frozen=True)
class FourierGrid:
    """It covers one period of `lengths` from its `origin`. Its axes are the last of any array.

    A spectrum holds the modes' amplitudes, in the order of `rfftn`. If it `is_rough`, the transforms are in
    float32, which takes under half the time on a large grid.
    """

    points: tuple[int, ...]
    lengths: tuple[float, ...]
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    is_rough: bool = False

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.points), 0))

    @property
    def modes(self) -> tuple[int, ...]:
        return *self.points[:-1], self.points[-1] // 2 + 1

    @cached_property
    def counts(self) -> tuple[np.ndarray, ...]:
        """How many waves of each mode fit in the period, along each axis. They broadcast to `modes`."""
        return np.ix_(*wave_counts(self.modes))

    @property
    def places(self) -> list[np.ndarray]:
        sides = zip(self.points, self.lengths, self.origin, strict=False)
        return [low + length * np.arange(size) / size for size, length, low in sides]

    def with_points(self, points: Sequence[int]) -> "FourierGrid":
        return replace(self, points=tuple(map(int, points)))

    def symbol(self, orders: Sequence[int], library: Any = jnp) -> Any:
        """What a derivative multiplies each mode by. That of an even order is real."""
        sides = zip(self.counts, self.lengths, orders, strict=True)
        powers = [library.asarray((2 * np.pi * count / length) ** n) for count, length, n in sides if n]
        return (1, 1j, -1, -1j)[sum(orders) % 4] * math.prod(powers)

    def below(self, share: float) -> Array:
        """Whether each mode has fewer waves than this share of the points, along every axis."""
        sides = zip(self.counts, self.points, strict=True)
        return reduce(jnp.logical_and, [np.abs(count) < share * size - 1e-9 for count, size in sides])

    def to_spectra(self, values: Array) -> Array:
        return self._transformed(partial(jnp.fft.rfftn, axes=self.axes, norm="forward"), values)

    def to_values(self, spectra: Array) -> Array:
        return self._transformed(
            partial(jnp.fft.irfftn, s=self.points, axes=self.axes, norm="forward"), spectra
        )

    def _transformed(self, transform: Callable[[Array], Array], array: Array) -> Array:
        if not self.is_rough:
            return transform(array)
        size = jnp.max(jnp.abs(array.real) + jnp.abs(array.imag)) + 1e-290  # so that any units fit
        found = transform(
            (array * (1 / size)).astype(np.complex64 if jnp.iscomplexobj(array) else np.float32)
        )
        return found.astype(jnp.result_type(found, size)) * size


def wave_counts(modes: Sequence[int]) -> list[np.ndarray]:
    """Along each axis of a spectrum of this shape."""
    return [*((np.arange(size) + size // 2) % size - size // 2 for size in modes[:-1]), np.arange(modes[-1])]


def resized(spectra: Any, modes: Sequence[int], library: Any = np) -> Any:
    """In another shape, with zero for each mode that is new."""
    for axis, size in enumerate(modes, start=-len(modes)):
        if (had := spectra.shape[axis]) == size:
            continue
        rising = min(had, size) if axis == -1 else (min(had, size) + 1) // 2
        falling = 0 if axis == -1 else rising - 1
        first, _, last = library.split(spectra, [rising, had - falling], axis)
        gap = list(spectra.shape)
        gap[axis] = size - rising - falling
        spectra = library.concatenate([first, library.zeros(gap, spectra.dtype), last], axis)
    return spectra


def powers(spectra: Any) -> Any:
    """Each mode's part of the mean square. Most stand for their mirror image too."""
    return (spectra.real**2 + spectra.imag**2) * np.where(np.arange(spectra.shape[-1]), 2.0, 1.0)


def marginals(spectra: Any, dimensions: int, library: Any = np) -> list[Any]:
    """For each axis, the power summed over the others. The mean is left out."""
    modes, axes = spectra.shape[-dimensions:], set(range(-dimensions, 0))
    is_wave = reduce(library.logical_or, [count != 0 for count in np.ix_(*wave_counts(modes))])
    power = powers(spectra) * is_wave
    return [power.sum(axis=tuple(axes - {axis})) for axis in sorted(axes)]


def tails(along: Sequence[np.ndarray]) -> list[np.ndarray]:
    """From `marginals`: for each count of waves, the power of the modes with at least so many.

    The first of each is thus the variance.
    """
    folded = []
    for own in along[:-1]:
        counts = np.arange((size := own.shape[-1]) // 2 + 1)
        folded.append(own[..., counts] + own[..., -counts] * (2 * counts % size != 0))
    return [np.cumsum(own[..., ::-1], axis=-1)[..., ::-1] for own in (*folded, along[-1])]
