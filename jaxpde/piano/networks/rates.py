"""A network for the rate of change of periodic fields, which is affine in a few coefficients of each run.

Learned Fourier filters give values and gradients, gated products of those give sources and fluxes, and a
learned damping of each wave stands apart, so that an integrator can take it exactly. Each function here
serves one sample, whose fields are (channels, *space).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from jaxpde.nn.layers import uniform

Spectra = Complex[Array, "c *waves"]

# By the dimensions, the most cycles along an axis in a force.
_FORCED_CYCLES = (16, 6, 3)
# Bands of short waves, as shares of the shortest, in which a filter may depart from the powers of |k|.
_BANDS, _BAND_WIDTH = (0.4, 0.6, 0.8, 1.0, 1.2), 0.2
_FIRST_SIZES = np.array([1, 1, 0.3, 0.1, *[0.05] * len(_BANDS)], np.float32)
# In standard units. Without this floor, a filter would magnify waves that the data lacks.
_LEAST_POWER = 1e-4
# Features are cut off far beyond the data, so that products of products stay finite.
_LARGEST = 1e3


class Motion(NamedTuple):
    """A few frames, as means under a hat in time: the change in a frame, the features, and the state."""

    change: Spectra
    features: Float[Array, "features points"]
    state: Spectra


class RateLaw(NamedTuple):
    """One run's rate of change is `linear * state + force`, and what the `head` makes of the features."""

    head: Float[Array, "outputs features"]
    force: Spectra
    linear: Float[Array, "c *waves"]


@dataclass(frozen=True)
class RateShape:
    """`cells` are the widths of a cell. A run has so many `terms`, and with any also a force of its own.

    The state has the channels that are `seen`. With `memory` it has their last changes too, which stand
    in for what is hidden, as a velocity does beside a position.
    """

    grid: tuple[int, ...]
    cells: tuple[float, ...]
    seen: int
    width: int
    terms: int
    memory: bool = False

    @property
    def channels(self) -> int:
        return self.seen * (1 + self.memory)

    @cached_property
    def cycles(self) -> Float[np.ndarray, "axes *waves"]:
        along = [np.fft.fftfreq(size, 1 / size) for size in self.grid[:-1]]
        return np.array(np.meshgrid(*along, np.arange(self.grid[-1] // 2 + 1), indexing="ij"))

    @cached_property
    def wavenumbers(self) -> Float[np.ndarray, "axes *waves"]:
        """As shares of the largest along an axis."""
        return (self.cycles.T * 2 * min(self.cells) / np.multiply(self.grid, self.cells)).T

    @cached_property
    def forced(self) -> np.ndarray:
        """The flat numbers of the waves in a force."""
        return np.flatnonzero(np.abs(self.cycles).max(axis=0) <= _FORCED_CYCLES[len(self.grid) - 1])

    @property
    def code_size(self) -> int:
        return self.terms and self.terms + 2 * self.channels * len(self.forced)

    @cached_property
    def squares(self) -> Float[np.ndarray, "*waves"]:
        return np.float32(self.wavenumbers**2).sum(axis=0)

    @cached_property
    def filters(self) -> Float[np.ndarray, "filters *waves"]:
        """1, the inverse Laplacian, two powers of the Laplacian, and the bands."""
        squares = self.squares
        inverse = np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)
        bands = [np.exp(-(((np.sqrt(squares) - band) / _BAND_WIDTH) ** 2)) for band in _BANDS]
        return np.array([squares**0, inverse, squares, squares**2, *bands], np.float32)

    @cached_property
    def derivatives(self) -> Complex[np.ndarray, "axes *waves"]:
        """The shortest wave has no slope at the points."""
        return (1j * self.wavenumbers * (2 * np.abs(self.cycles.T) < self.grid).T).astype(np.complex64)

    def to_spectra(self, fields: Any) -> Array:
        return jnp.fft.rfftn(fields, axes=range(-len(self.grid), 0))

    def to_fields(self, spectra: Array) -> Array:
        return jnp.fft.irfftn(spectra, self.grid, axes=range(-len(self.grid), 0))

    def first_weights(self, key: PRNGKeyArray, frames: Float[np.ndarray, "n 3 c *space"]) -> dict[str, Any]:
        """Some successive `frames` give the "sizes", which are not trained."""
        c, filters, half = self.channels, len(self.filters), max(self.width // 2, 1)
        read, outputs = c + (c + 1) * (1 + len(self.grid)), c * (1 + len(self.grid))
        shapes_and_sizes = {
            "values": ((c + 1, c * filters), 1.0),
            "gradients": ((c + 1, c * filters), 1.0),
            "products": ((2 * half, read), 1.0),
            "gates": ((2 * half, read + half + 1), 1.0),
            "head": (((1 + self.terms) * outputs, read + 2 * half + 1), 0.005),
            "damping": (((1 + self.terms) * c, filters - 1), 0.3),
        }
        weights: dict[str, Any] = {
            name: size * np.sqrt(3 / shape[1]) * np.array(uniform(own, shape, -1, 1))
            for own, (name, (shape, size)) in zip(
                jax.random.split(key, len(shapes_and_sizes)), shapes_and_sizes.items(), strict=True
            )
        }
        weights["damping"][:c] = 0
        weights["own_force"] = np.full(c * len(self.forced), 0.5)
        zeros = {"force": 2 * c * len(self.forced), "ridge": self.terms or 1}
        zeros |= {"smoothing": c * len(_BANDS), "trust": len(_BANDS)}
        weights |= {name: np.zeros(size) for name, size in zeros.items()} | {"sizes": self._sizes(frames)}
        return {"params": jax.tree.map(lambda own: jnp.asarray(own, jnp.float32), weights)}

    def _sizes(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """Those that bring each filtered field, its gradient and a frame's change to about 1."""
        space, remembered = tuple(range(-len(self.grid), 0)), {}
        if self.memory:
            remembered["lag"] = (
                np.sqrt(np.mean(np.diff(frames, axis=1) ** 2, (0, 1, *space), keepdims=True))[0, 0] + 1e-6
            )
        pairs = (
            np.array([_with_changes(own, remembered["lag"], np) for own in frames]) if self.memory else frames
        )
        power = np.mean(np.abs(np.fft.rfftn(pairs[:, 0], axes=space, norm="ortho")) ** 2, 0) + _LEAST_POWER
        values, gradients = (
            _FIRST_SIZES / np.sqrt(np.mean(own[:, None] * self.filters**2, space) + 1e-30)
            for own in (power, power * self.squares / len(self.grid))
        )
        change = np.sqrt(np.mean(np.diff(pairs, axis=1) ** 2, (0, 1, *space)))
        flux = np.sqrt(power.sum() / (power * self.squares).sum())
        return {
            "values": values,
            "gradients": gradients,
            "change": np.maximum(change, 1e-6),
            "flux": flux,
        } | remembered


class RateNetwork:
    """The network with its weights. Times are in frames."""

    def __init__(self, shape: RateShape, weights: Any) -> None:
        self.shape, own, c = shape, weights["params"], shape.channels
        self.weights, sizes, waves = own, jax.lax.stop_gradient(own["sizes"]), shape.squares.shape
        self.change = sizes["change"].reshape(c, *[1] * len(waves))
        # The spectrum of a field that is about one frame's change.
        self._unit = self.change * math.prod(shape.grid)
        values, gradients = (
            _mixed(own[name].reshape(c + 1, c, -1) * sizes[name], shape.filters)
            for name in ("values", "gradients")
        )
        itself = np.multiply.outer(np.eye(c), np.ones(waves)).astype(np.float32)
        self._read = jnp.concatenate([itself, values, *(gradients * own for own in shape.derivatives)])
        smoothing = self.change * (1 + _mixed(own["smoothing"].reshape(c, -1), shape.filters[-len(_BANDS) :]))
        self._write = [smoothing, *(smoothing * sizes["flux"] * own for own in shape.derivatives)]
        self._heads = own["head"].reshape(1 + shape.terms, -1, own["head"].shape[1])
        damping = own["damping"].reshape(1 + shape.terms, c, -1) * jnp.delete(sizes["values"], 1, axis=1)
        self._linear = -self.change * _mixed(damping, np.delete(shape.filters, 1, axis=0))

    def states(self, frames: Float[Array, "frames seen *space"]) -> Float[Array, "frames c *space"]:
        """With memory, the first frame has none."""
        if not self.shape.memory:
            return frames
        return _with_changes(frames, jax.lax.stop_gradient(self.weights["sizes"]["lag"]), jnp)

    def features(self, state: Spectra) -> Float[Array, "features points"]:
        read = self.shape.to_fields(sum(self._read[:, c] * own for c, own in enumerate(state)))  # type: ignore[arg-type]
        read = jnp.clip(read.reshape(len(read), -1), -_LARGEST, _LARGEST)
        left, right = jnp.split(self.weights["products"] @ read, 2)
        known = jnp.concatenate([read, left * right / 2, jnp.ones_like(read[:1])])
        gate, value = jnp.split(self.weights["gates"] @ known, 2)
        return jnp.concatenate([known, 0.3 * gate * jax.lax.rsqrt(1 + gate**2) * value])

    def written(self, heads: Array, features: Array) -> Complex[Array, "..."]:
        """A source, and the divergence of a flux."""
        fields = heads.reshape(-1, heads.shape[-1]) @ features
        parts = self.shape.to_spectra(
            fields.reshape(-1, len(self._write), self.shape.channels, *self.shape.grid)
        )
        total: Any = sum(parts[:, number] * own for number, own in enumerate(self._write))
        return total.reshape(*heads.shape[:-2], *total.shape[1:])

    def response(self, head: Float[Array, "outputs features"]) -> Spectra:
        """The factor of each wave in its own rate, through the features that are only filtered."""
        c = self.shape.channels
        direct = head[:, : len(self._read)].reshape(len(self._write), c, -1)
        parts = jnp.stack([_mixed(direct[:, own], self._read[:, own]) for own in range(c)], axis=1)
        return sum(part * own for part, own in zip(parts, self._write, strict=True))  # type: ignore[return-value]

    def motion(self, frames: Float[Array, "frames c *space"]) -> Motion:
        """By Simpson's rule on each three frames in a row."""
        hat = np.minimum(*(np.arange(1, len(frames) - 1)[::way] for way in (1, -1)))
        slope, mean = (np.float32(np.convolve(hat / hat.sum(), own)) for own in ([-3, 0, 3], [1, 4, 1]))
        states = self.shape.to_spectra(frames)

        def added(total: Array, frame: tuple[Array, Array]) -> tuple[Array, None]:
            return total + frame[0] * self.features(frame[1]), None

        zero = jnp.zeros((self._heads.shape[-1], frames[0, 0].size), frames.dtype)
        features = jax.lax.scan(jax.checkpoint(added, prevent_cse=False), zero, (mean / 6, states))[0]
        return Motion(_mixed(slope / 6, states), features, _mixed(mean / 6, states))

    def code(self, motion: Motion) -> Float[Array, " code"]:
        """The coefficients that best explain a motion, and then a learned share of what they leave."""
        shape, own = self.shape, self.weights
        parts = self.written(self._heads, motion.features) + self._linear * motion.state
        left, terms = (
            (motion.change - parts[0] - self._force(own["force"])) / self._unit,
            parts[1:] / self._unit,
        )
        share = own["own_force"].reshape(shape.channels, -1)
        trust = jnp.exp(3 * _mixed(own["trust"], shape.filters[-len(_BANDS) :])) * self.resolved
        rows = _real(jnp.concatenate([left[None], terms]) * trust * (1 - self._spread(share)))
        products = (rows := rows.reshape(len(rows), -1)) @ rows.T
        gram = products[1:, 1:]
        ridge = (1e-4 * jnp.exp(5 * own["ridge"]) + 1e-5 * gram) * np.eye(len(gram), dtype=np.float32)
        found = jnp.linalg.solve(gram + ridge, products[1:, 0])
        force = share * (left - _mixed(found, terms)).reshape(shape.channels, -1)[:, shape.forced]
        return jnp.concatenate([found, 2 * _real(force).ravel()])

    def law(self, code: Float[Array, " code"]) -> RateLaw:
        terms = self.shape.terms
        coefficients = jnp.concatenate([jnp.ones(1, code.dtype), code[:terms]])
        force = self._force(self.weights["force"] + (code[terms:] if terms else 0))
        return RateLaw(_mixed(coefficients, self._heads), force, _mixed(coefficients, self._linear))

    @property
    def resolved(self) -> Float[np.ndarray, "*waves"]:
        """Weights that fade out the short waves, which turn too far within a frame for Simpson's rule."""
        return np.exp(-3 * self.shape.squares)

    def _force(self, parts: Array) -> Spectra:
        """Through the field, since not every spectrum is that of a real one."""
        parts = parts.reshape(self.shape.channels, -1, 2)
        spectra = self._spread(jax.lax.complex(parts[..., 0], parts[..., 1])) * self._unit / 2
        return self.shape.to_spectra(self.shape.to_fields(spectra))

    def _spread(self, forced: Array) -> Array:
        flat = jnp.zeros((len(forced), self.shape.squares.size), forced.dtype)
        return flat.at[:, self.shape.forced].set(forced).reshape(len(forced), *self.shape.squares.shape)


def _with_changes(frames: Any, size: Any, library: Any) -> Any:
    return library.concatenate([frames[1:], library.diff(frames, axis=0) / size], axis=1)


def _mixed(weights: Any, parts: Any) -> Array:
    flat = jnp.matmul(weights.reshape(-1, len(parts)), parts.reshape(len(parts), -1))
    return flat.reshape(*weights.shape[:-1], *parts.shape[1:])


def _real(spectra: Array) -> Array:
    return jnp.stack([spectra.real, spectra.imag], axis=-1)
