"""The compiled work of a march: a slab of even steps for a batch of members, and its errors."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxpde import polynomials
from jaxpde.spectral.etdrk import etdrk4
from jaxpde.spectral.grid import FourierGrid, marginals, powers, resized, tails
from jaxpde.spectral.rates import Rates
from jaxpde.spectral.system import Constants, EvolutionSystem
from jaxpde.training.machine import on_cpu

# Of the points: modes with fewer waves take part in products. The stepper keeps those from three quarters of
# that on negligible, and products of the rest alias only onto modes that take no part.
DEALIASED = 0.4
# Within a slab the fields are the polynomial through even nodes. A higher degree would swing between them.
DEGREE = 8
TO_LEGENDRE = np.linalg.inv(polynomials.lines(np.linspace(-1, 1, DEGREE + 1)[:, None], DEGREE)[0].T)
# From the nodes to that polynomial's change per interval at the first.
_FIRST_SLOPE = (
    polynomials.table(polynomials.lines(-np.ones((1, 1)), DEGREE), (1,))[:, 0] @ TO_LEGENDRE * 2 / DEGREE
)
# If the slope there is wrong, the polynomial's mean error is about so many times less.
_SLOPE_TO_ERROR = 10.0
_SIMPSON = np.array([1, *[4, 2] * (DEGREE // 2 - 1), 4, 1]) / (3 * DEGREE)
# A state with fewer modes costs more to optimise for than that saves.
_SMALL = 2**8


class Steps(NamedTuple):
    """`substeps` from each node to the next, for some `intervals`. The equation is read only `within`."""

    time: Any
    size: float
    substeps: int
    intervals: int
    within: tuple[Any, Any]


class Stepped(NamedTuple):
    """The `fields` at each node, and the state at the last two. The rest is of the first node."""

    fields: Complex[Array, "members nodes fields *modes"]
    before: Complex[Array, "members state *modes"]
    state: Complex[Array, "members state *modes"]
    change: Complex[Array, "members state *modes"]
    linear: Complex[Array, "members state *modes"]
    contradiction: Float[Array, " members"]


class Measures(NamedTuple):
    """Of each member and field. `tails` are as that function gives them, at their worst node.

    The others are root mean squares: the `gap` from the twin, the error of the twin's `steps` in one
    interval, and that of the polynomial `between` the nodes.
    """

    mean: np.ndarray
    variation: np.ndarray
    gap: np.ndarray
    steps: np.ndarray
    between: np.ndarray
    tails: list[np.ndarray]
    contradiction: np.ndarray


def run(
    system: EvolutionSystem,
    grid: FourierGrid,
    repeats: tuple[int, ...],
    constants: Constants,
    about: Array,
    state: Array,
    steps: Steps,
) -> Stepped:
    """From a state, with the equation linearised `about` another. Any steps on one grid share a program.

    The grid covers one of the box's `repeats`.
    """
    return _compiled(_run, 3, state.size < _SMALL)(system, grid, repeats, constants, about, state, steps)


def measure(
    system: EvolutionSystem, fine: Stepped, twin: Stepped, finer: Stepped, interval: float
) -> Measures:
    """`twin` has the fields at every other node, and `finer` has its last interval in half steps."""
    compiled = _compiled(_measure, 1, fine.state.size < _SMALL)
    means, along, *errors = jax.device_get(compiled(system, fine, twin.fields, finer.fields, interval))
    beyond, mean = tails(along), _SIMPSON @ means
    variance = _SIMPSON @ (beyond[0][..., 0] + (means - mean[:, None]) ** 2)
    return Measures(  # type: ignore[call-arg]
        mean, np.sqrt(variance), *errors, [own.max(axis=1) for own in beyond], np.asarray(fine.contradiction)
    )


@cache
def _compiled(function: Callable[..., Any], static: int, is_small: bool) -> Callable[..., Any]:
    options = {"xla_cpu_use_fusion_emitters": False} | (
        {"xla_backend_optimization_level": 0} if is_small else {}
    )
    return jax.jit(function, static_argnums=range(static), compiler_options=options if on_cpu() else None)


def _run(
    system: EvolutionSystem,
    grid: FourierGrid,
    repeats: tuple[int, ...],
    constants: Constants,
    about: Array,
    state: Array,
    steps: Steps,
) -> Stepped:
    turns = sum(jnp.asarray(count * own) for count, own in zip(grid.counts, repeats, strict=True))
    middle = (1 - 2 * (turns % 2)) * powers(np.ones(grid.modes[-1]))

    def read_at(time: Array) -> Array:
        """A step that ends on a switch must not read its far side."""
        return jnp.clip(time, *steps.within)

    def of_member(own: Constants, typical: Array, first: Array) -> Stepped:
        rates = Rates(system, grid, own, DEALIASED).about(typical, steps.within[0])
        linear, change = rates.linear, jax.jit(lambda w, time: rates.change(w, read_at(time)))

        def explicit(w: Array, time: Array) -> Array:
            return rates.rotated(change(rates.rotated(w, back=True), time)) - linear * w

        advance = etdrk4(linear, explicit, steps.size)

        def to_node(number: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            fields, _, before = so_far
            time = steps.time + number * steps.substeps * steps.size
            w = advance(
                rates.rotated(before), time - steps.substeps * steps.size, steps.substeps * (number > 0)
            )
            w = rates.rotated(w, back=True)
            return fields.at[number].set(rates.fields(w, read_at(time), middle)), before, w

        blank = jnp.zeros((DEGREE + 1, len(system.names.fields), *grid.modes), first.dtype)
        nodes = jax.lax.fori_loop(0, steps.intervals + 1, to_node, (blank, first, first))
        return Stepped(  # type: ignore[call-arg]
            *nodes, change(first, steps.time), linear, rates.contradiction(first, read_at(steps.time))
        )

    return jax.vmap(of_member)(constants, about, state)


def _measure(
    system: EvolutionSystem, fine: Stepped, twin: Array, finer: Array, interval: float
) -> tuple[Any, ...]:
    modes, nodes, half = fine.fields.shape[3:], fine.fields, DEGREE // 2

    def norm(spectra: Array) -> Array:
        """Over the modes, and over the nodes that it has."""
        return jnp.sqrt(powers(spectra).sum(axis=(1, *range(3, spectra.ndim))) / spectra.shape[1])

    def combined(weights: np.ndarray) -> Any:
        return sum(weight * nodes[:, node] for node, weight in enumerate(weights))

    # Exact steps may pass over whole periods of a wave, or over its decay. Only its true slope tells.
    is_stepped = np.reshape([bool(order) for order in system.orders.values()], (-1, *[1] * len(modes)))
    own = [system.state.index((name, 0)) if order else 0 for name, order in system.orders.items()]
    change, linear = (
        jnp.stack([part[:, n] for n in own], axis=1) * interval for part in (fine.change, fine.linear)
    )
    damping = _SLOPE_TO_ERROR + jnp.abs(linear.real) + jnp.abs(linear.imag)
    missed = (change - combined(_FIRST_SLOPE)) * (is_stepped / damping)
    return (
        nodes[(..., *[0] * len(modes))].real,
        marginals(nodes, len(modes), jnp),
        norm(nodes[:, half::half] - resized(twin[:, half // 2 : half + 1 : half // 2], modes, jnp)),
        norm(twin[:, half : half + 1] - finer[:, 1:2]),
        jnp.hypot(norm(combined(TO_LEGENDRE[-1])[:, None]), norm(missed[:, None])),
    )
