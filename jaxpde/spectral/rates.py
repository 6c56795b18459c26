"""An equation's rate of change on a grid, split into a part that is integrated exactly and the rest.

Linear terms with uniform factors act on the modes, and so does each `at.d`, which thus conserves. All else is
computed at the grid's points, from the lower modes alone, so that products do not alias.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.at import Read
from jaxpde.physics.derivatives import LAPLACIAN
from jaxpde.physics.recorded.recording import Derived, Fetch, Input
from jaxpde.spectral.grid import FourierGrid, powers
from jaxpde.spectral.system import RESULT, Constants, EvolutionSystem, Variable, variable_of

State = Complex[Array, "state *modes"]
Spectra = Mapping[Variable, Any]
# By expression and input, the slope of each row.
Slopes = Mapping[tuple[int, Input], Array]


class Rates:
    """For one member, within a traced function: w_t = `linear` * w + the rest of `change(w, t)`.

    Modes take part in products if they have fewer waves than the share `dealiased` of the points.
    """

    def __init__(
        self, system: EvolutionSystem, grid: FourierGrid, constants: Constants, dealiased: float
    ) -> None:
        self.system, self.grid, self.constants = system, grid, constants
        self.kept, self.is_mean = grid.below(dealiased), sum(jnp.abs(own) for own in grid.counts) == 0
        point = dict(zip(system.names.space, grid.origin, strict=False)) | {TIME: 0.0}
        at_rest = system.fetcher(constants, point, {})
        self.uniform = {own: self._slope(*own, at_rest) for own in self._inputs(is_local=False)}
        self.typical: Slopes = {}
        self._to_auxiliary = self._solver(system.auxiliary_rows, system.auxiliary)
        self._to_unknowns = self._solver(system.moving_rows + system.constraints, system.unknowns)

    def about(self, w: State, time: Array) -> "Rates":
        """With the other terms linearised about a state, by one typical value of each slope.

        For a derivative that is the middle of the range: what is left of a diffusion is then always less than
        what is taken, and the fastest wind that is left is least.
        """
        found, made = _Evaluation(self, self._with_auxiliary(w, time), time), copy.copy(self)
        typical = {}
        for number, key in self._inputs(is_local=True):
            slopes = found.at_points(number, partial(self._slope, number, key))
            slopes = jnp.nan_to_num(slopes, posinf=0, neginf=0).reshape(-1, slopes.shape[-1])
            typical[number, key] = (
                (slopes.min(axis=0) + slopes.max(axis=0)) / 2 if key[1] else slopes.mean(axis=0)
            )
        made.typical = typical
        return made

    @property
    def linear(self) -> State:
        """Each `rotated` variable's effect on its own rate. Constrained ones share one, to stay so."""
        state, shared = self.system.state, self.system.constrained
        effects = [self._change({name: 1.0}, None)[0] for name in state]
        own = [effect[number] for number, effect in enumerate(effects)]
        for a, b in self.system.pairs:
            growth, turning = (own[a] + own[b]) / 2, 0.5j * (effects[a][b] - effects[b][a])
            own[a], own[b] = growth + turning, growth - turning
        common = sum(own[state.index(name)] for name in shared) / max(
            len(shared) - len(self.system.constraints), 1
        )
        return self._stacked(
            [common if name in shared else rate for name, rate in zip(state, own, strict=True)]
        )

    def rotated(self, w: State, back: bool = False) -> State:
        """With a complex variable and its conjugate in place of its parts, which turn into each other."""
        rows = list(w)
        for a, b in self.system.pairs:
            rows[a], rows[b] = (
                ((w[a] + w[b]) / 2, (w[a] - w[b]) / 2j) if back else (w[a] + 1j * w[b], w[a] - 1j * w[b])
            )
        return jnp.stack(rows) if self.system.pairs else w

    def change(self, w: State, time: Array) -> State:
        """The whole rate. A grid cannot tell the phase of its shortest waves, so those get none."""
        rates, _ = self._change(dict(zip(self.system.state, w, strict=True)), time)
        return self._stacked(rates) * self.grid.below(1 / 2)

    def fields(self, w: State, time: Array, middle: Array) -> Complex[Array, "fields *modes"]:
        """A free level is zero where the modes have the phases `middle`."""
        _, known = self._change(dict(zip(self.system.state, w, strict=True)), time)
        for own in self.system.free_levels:
            known[own] -= self.is_mean * jnp.sum(known[own].real * middle)
        return self._stacked([known[name, 0] for name in self.system.names.fields]) * self.grid.below(1 / 2)

    def values(self, read: Read, w: State, time: Array) -> Array:
        """At the grid's points, as products take them."""
        return _Evaluation(self, self._with_auxiliary(w, time), time).values(read)

    def contradiction(self, w: State, time: Array) -> Array:
        """By what share the variables would have to change, to meet the rows that have no rate of change."""
        if not self.system.still_rows:
            return jnp.zeros(())
        known, total = self._with_auxiliary(w, time), 0.0
        found, units = _Evaluation(self, known, time), [_Evaluation(self, {own: 1.0}) for own in known]
        for row in self.system.still_rows:
            slope = jnp.broadcast_to(sum(jnp.abs(own.row(RESULT, row)) for own in units), self.grid.modes)
            slope += slope[(1,) * slope.ndim]
            total += powers(found.row(RESULT, row) * self.kept / slope).sum()
        return jnp.sqrt(total / (powers(self._stacked([*known.values()])).sum() + 1e-290))

    def _stacked(self, spectra: list[Any]) -> Array:
        return jnp.stack([jnp.broadcast_to(own, self.grid.modes) for own in spectra]).astype(complex)

    def _with_auxiliary(self, w: Any, time: Array | None) -> dict[Variable, Any]:
        known = w if isinstance(w, dict) else dict(zip(self.system.state, w, strict=True))
        found = _Evaluation(self, known, time)
        return known | self._to_auxiliary([found.row(RESULT, row) for row in self.system.auxiliary_rows])

    def _change(
        self, state: dict[Variable, Any], time: Array | None
    ) -> tuple[list[Any], dict[Variable, Any]]:
        """The state's rates, and all the variables. Without a time, only the linear part acts."""
        system, known = self.system, self._with_auxiliary(state, time)
        found = _Evaluation(self, known, time)
        rows = [found.row(RESULT, row) for row in system.moving_rows] + [0.0] * len(system.constraints)
        known |= self._to_unknowns(rows)
        return [known.get((name, n + 1), 0.0) for name, n in system.state], known

    def _solver(self, rows: list[int], sought: list[Variable]) -> Callable[[list[Any]], dict[Variable, Any]]:
        """From what the rows are without these variables, to the values of them that make the rows zero."""
        system = self.system

        def entry(row: int, own: Variable) -> Any:
            unit = (own[0], own[1] - 1) if row in system.constraints else own
            return _Evaluation(self, {unit: 1.0}).row(RESULT, row)

        entries = [[entry(row, own) for own in sought] for row in rows]
        # Nothing decides the mean of a free level, and as many rows have no say in any mean.
        is_free = [self.is_mean if own in system.free_levels else False for own in sought]
        reads = [[n for n, own in enumerate(line) if isinstance(own, jax.Array)] for line in entries]
        if sorted(reads) == [[n] for n in range(len(sought))]:
            factors = [
                jnp.where(is_free[n], 0, -1 / line[n]) for line, (n,) in zip(entries, reads, strict=True)
            ]
            return lambda found: {
                sought[n]: factor * own for (n,), factor, own in zip(reads, factors, found, strict=True)
            }
        flat = jnp.broadcast_arrays(*(own for line in entries for own in line), *is_free)
        matrix = jnp.stack(flat[: -len(sought)], axis=-1).reshape(*flat[0].shape, len(rows), len(rows))
        free, void = jnp.stack(flat[-len(sought) :], axis=-1), ~matrix.any(axis=-1)
        pairs = (void * jnp.cumsum(void, axis=-1))[..., None] == jnp.where(
            free, jnp.cumsum(free, axis=-1), -1
        )[..., None, :]
        inverse = jnp.moveaxis(-jnp.linalg.inv(matrix + pairs) * ~free[..., None], (-2, -1), (0, 1))
        return lambda found: {
            own: sum(factor * row for factor, row in zip(line, found, strict=True))
            for own, line in zip(sought, inverse, strict=True)
        }

    def _inputs(self, is_local: bool) -> Iterator[tuple[int, Input]]:
        """Each expression with each input of the fields that some row of it reads in that way."""
        *inner, result = self.system.dependences
        for number, rows in (*enumerate(inner), (RESULT, result)):
            keys = frozenset().union(*(own.local if is_local else own.reads - own.local for own in rows))
            yield from ((number, key) for key in self.system.of_fields(keys))

    def _slope(self, number: int, key: Input, fetch: Fetch) -> Array:
        def rows(value: Array) -> Array:
            return self.system.expression(number, lambda own: value if own == key else fetch(own))

        value = jnp.asarray(fetch(key), float)
        return jax.jvp(rows, (value,), (jnp.ones_like(value),))[1]


class _Evaluation:
    """The rows' spectra, for some variables and zero for the rest. A plain zero stands for an absent term.

    The modes that take no part in products feel the local terms by their typical slopes. Without a `time`,
    all do.
    """

    def __init__(self, rates: Rates, known: Spectra, time: Array | None = None) -> None:
        self.rates, self.system, self.grid, self.known, self.time = (
            rates,
            rates.system,
            rates.grid,
            known,
            time,
        )
        self.spectrum, self.values = cache(self._spectrum), cache(self._values)

    def row(self, number: int, row: int) -> Any:
        rates, own = self.rates, self.system.dependences[number][row]
        total: Any = 0.0
        for key in self.system.of_fields(own.reads):
            slopes = (rates.typical if key in own.local else rates.uniform).get((number, key))
            if slopes is not None and (spectrum := self.spectrum(key)) is not None:
                left_out = key in own.local and self.time is not None
                total += slopes[row] * (jnp.where(rates.kept, 0, spectrum) if left_out else spectrum)
        if self.time is None:
            return total
        rest = self.at_points(number, lambda fetch: self.system.expression(number, fetch)[row], row)
        return total + (self.grid.to_spectra(rest) if own.local else rates.is_mean * rest.ravel()[0])

    def at_points(self, number: int, function: Callable[[Fetch], Array], row: int | None = None) -> Array:
        """A function of the local inputs of an expression, or of one row, all over the grid."""
        system, rows = self.system, self.system.dependences[number]
        local = frozenset().union(*(own.local for own in (rows if row is None else [rows[row]])))
        keys = [key for key in system.of_fields(local) if self.spectrum(key) is not None]

        def at_point(values: list[Array], *place: Array) -> Array:
            point = dict(zip(system.names.space, place, strict=True)) | {TIME: self.time}
            return function(system.fetcher(self.rates.constants, point, dict(zip(keys, values, strict=True))))

        # An axis at a time, so that a function of one coordinate is computed once along it.
        mapped: Any = at_point
        for axis in reversed(self.grid.axes):
            mapped = jax.vmap(mapped, (0, *(0 if own == axis else None for own in self.grid.axes)))
        return mapped(list(map(self.values, keys)), *self.grid.places)

    def _spectrum(self, key: Any) -> Any:
        inner = self.row(key.number, 0) if isinstance(key, Derived) else self.known.get(variable_of(key), 0.0)
        if isinstance(inner, float) and not inner:
            return None
        space = self.system.names.space
        each = [(name, name) for name in space] if key[1] == LAPLACIAN else [key[1]]
        return sum(self.grid.symbol([own.count(name) for name in space]) for own in each) * inner

    def _values(self, key: Input) -> Array:
        return self.grid.to_values(self.spectrum(key) * self.rates.kept)
