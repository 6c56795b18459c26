"""How an equation misses the next frame, as a linear least-squares problem for its corrections."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

from jaxpde.discovery.periodic.integrator import Integrator
from jaxpde.spectral.etdrk import phi

_MOST_PAIRS = 10
# Waves of which more than this share of the power stays unexplained are noise, or are not resolved.
_TRUSTED_SHARE = 0.03

InBand = Complex[Array, "states band"]


class Pairs(NamedTuple):
    """The spectra of some frames of a window, those of the next ones, and the drive between them."""

    before: Array
    after: Array
    drives: Array

    @classmethod
    def of(cls, integrator: Integrator, states: Array, inputs: Array) -> "Pairs":
        """Both are (frames, *grid, channels). With inputs, the first frame serves only to give a bend."""
        first = int(bool(inputs.size))
        count = min(len(states) - 1 - first, _MOST_PAIRS)
        chosen = np.linspace(first, len(states) - 2, count).round().astype(int)
        drives = integrator.drives(jnp.concatenate([inputs[:1], inputs]))[chosen]
        before, after = integrator.to_spectra(states[np.stack([chosen, chosen + 1])])
        return cls(before, after, drives)


class Misfit(NamedTuple):
    """The last column of `rows` is the weighted miss, and each other what a term's coefficient adds to it.

    Where the force is free, the mean over the pairs is left out of the rows. `steady` holds it, as a force.
    """

    rows: Float[Array, "states rows columns"]
    steady: Complex[Array, "states band columns"]

    def force_change(self, change: Float[Array, "states terms"]) -> InBand:
        """What the force must take up once the coefficients have changed."""
        return self.steady[..., -1] - (self.steady[..., :-1] * change[:, None]).sum(-1)


def on_all_modes(integrator: Integrator, force: InBand) -> Array:
    modes = integrator.cycles.shape[1:]
    flat = jnp.zeros((len(force), np.prod(modes)), force.dtype).at[:, integrator.band].set(force)
    return flat.reshape(len(force), *modes)


def misfit(
    integrator: Integrator,
    pairs: Pairs,
    coefficients: Float[Array, "states terms"],
    force: InBand,
    free: Bool[Array, "states band"],
    substeps: Any,
    floor: float,
) -> Misfit:
    """The miss is the integrator's own. The columns are only a trapezoid rule, which is enough to converge.

    That rule also keeps noise in the frames from biasing the fit, since it adds what the miss subtracts.
    Waves that are missed by less than `floor`, as a share of the usual wave, all count alike.
    """

    def in_band(spectra: Array) -> Array:
        return spectra.reshape(*spectra.shape[: -len(integrator.grid)], -1)[..., integrator.band]

    step = integrator.stepper(coefficients, on_all_modes(integrator, force), substeps)
    rates = in_band(integrator.linear_rates(coefficients))[:, None]
    p1, p2, _ = phi(rates)
    exact = integrator.diagonal[..., None]
    # A half for a slow wave. One that is damped within a frame feels only the end of it.
    late = 1 - jnp.divide(*phi(rates.real)[1::-1])
    shares = jnp.stack([jnp.where(exact, jnp.exp(rates) * (1 - late), p1 - p2), jnp.where(exact, late, p2)])

    def of_pair(pair: Pairs) -> Array:
        ends = jax.vmap(
            lambda state, time: integrator.each_term(integrator.fields(state, pair.drives, time))
        )(jnp.stack([pair.before, pair.after]), jnp.arange(2, dtype=jnp.float32))
        columns = (shares * in_band(ends)[:, None]).sum(axis=0)
        return jnp.concatenate(
            [columns, in_band(pair.after - step(pair.before, pair.drives))[:, None]], axis=1
        )

    table = jax.lax.map(of_pair, pairs)  # (pairs, states, columns, band)
    mean = table.mean(axis=0) * free[:, None]
    table = table - mean
    weights = _weights(integrator, table[:, :, -1], in_band(pairs.after), floor)
    weighted = jnp.moveaxis(table * weights[:, None], (1, 2), (0, 3))
    rows = jnp.concatenate([weighted.real, weighted.imag], axis=1).reshape(len(force), -1, table.shape[2])
    return Misfit(rows, (mean * p1.conj() / (_power(p1) + 1e-6)).swapaxes(1, 2))


def _weights(integrator: Integrator, miss: Array, signal: Array, floor: float) -> Float[Array, "states band"]:
    """Each shell of wavenumbers counts by how well it is explained."""
    radii = np.linalg.norm(integrator.cycles.reshape(len(integrator.grid), -1)[:, integrator.band], axis=0)
    shells = np.unique(np.round(radii * max(integrator.grid) / 2), return_inverse=True)[1]
    members = np.float32(shells[:, None] == np.arange(shells.max() + 1))
    powers = jnp.stack([_power(miss), _power(signal)]).mean(axis=1)
    missed, there = jnp.matmul(powers, members / members.sum(axis=0), precision="highest")[..., shells]
    missed = missed + floor**2 * powers[1].mean(axis=-1, keepdims=True) + 1e-12 * floor**2
    return jax.lax.rsqrt(missed) / jnp.hypot(1, missed / (_TRUSTED_SHARE * there + 1e-6 * missed))


def _power(z: Array) -> Array:
    return z.real**2 + z.imag**2
