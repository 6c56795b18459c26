"""The residuals of all the stages of a step, evaluated together."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxpde.drivers.marching.radau import Tableau, mixed
from jaxpde.drivers.parameters import Parameters
from jaxpde.elements.algebra import blocks
from jaxpde.elements.algebra.blocks import Block, unknown_modes
from jaxpde.elements.algebra.system import GalerkinSystem
from jaxpde.elements.weak import kernels
from jaxpde.elements.weak.edges import EdgeFlux
from jaxpde.elements.weak.integrands import Interior, StoredAmounts
from jaxpde.elements.weak.kernels import KernelData, PointBatch
from jaxpde.geometry.pointset import TIME


class MarchState(NamedTuple):
    """The fields and, in an equation of second order, their rates.

    After the start or a change of mesh they are no functions of the space. `local` then has what they really
    are in each cell, which is what the next step conserves.
    """

    time: float
    values: Float[np.ndarray, "order size m"]
    local: Float[np.ndarray, "order cells nodes m"] | None = None


class Span(NamedTuple):
    """`last` is the time of the last stage, which stays just short of a switch at the `end`."""

    begin: float
    end: float
    last: float

    @property
    def length(self) -> float:
        return self.end - self.begin

    def times(self, tableau: Tableau) -> np.ndarray:
        return np.append(self.begin + self.length * tableau.nodes[:-1], self.last)


class StageResidual(NamedTuple):
    """As a `WeakResidual`, for each stage."""

    vector: Float[np.ndarray, "s size m"]
    misses: Float[np.ndarray, "s k"]
    totals: Float[np.ndarray, "s j"]


@dataclass(eq=False)
class StagedIntegral:
    """An integrand over a `block`, and over the same `repeated` for each stage.

    `multiples` are an edge's latest, which `are_steady` if they were the same before. They are those of the
    coefficients in `source`. `modes` keeps those of the unknown fields that it reads.
    """

    name: str
    integrand: Any
    block: Block
    repeated: Block
    multiples: np.ndarray | None = None
    are_steady: bool = False
    source: Any = None
    modes: dict[tuple[str, int], tuple[Any, np.ndarray]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_edge = isinstance(self.integrand, EdgeFlux)
        own = (self.integrand.conditions if is_edge else self.integrand).functions
        self.stored = (
            StoredAmounts(own, isinstance(self.integrand, Interior))
            if any(each.stored for each in own) and self.block.cells.shape[1] == 1
            else None
        )
        functions = (*own, *(self.integrand.interior.functions if is_edge else ()))
        self.reads = {name for each in functions for name in each.unknown_fields}

    def given(self, batch: PointBatch, parameters: Parameters) -> np.ndarray:
        """The unknown fields' jets."""
        basis, names = parameters.unknowns, parameters.problem.names.unknown_fields
        found = np.zeros((len(names), 1 + len(batch.places), len(batch.weights)))
        for own, name in zip(found, names, strict=True):
            if name in self.reads:
                assert batch.times is not None
                key, when = (
                    (name, own.size),
                    batch.times[[0, -1]].tolist() * (TIME in parameters.problem.unknowns[name].of),
                )
                if key not in self.modes or self.modes[key][0] != when:
                    self.modes[key] = when, unknown_modes(parameters, name, batch)
                own[:] = parameters.vector[basis.places[name]] @ self.modes[key][1]
        return found


class StageEquations:
    """Those of one system and tableau, for any step."""

    def __init__(self, system: GalerkinSystem, tableau: Tableau) -> None:
        self.system, self.tableau, self.form = system, tableau, system.form
        space, interior, count = system.space, system.form.interior, len(tableau)

        def parts(integrations: Any) -> list[StagedIntegral]:
            return [StagedIntegral(*own, own[2].repeated(count, space.size)) for own in integrations]  # type: ignore[call-arg]

        cells = blocks.in_cells(space, kernels.chunk_of(interior) // count)
        self.integrals = parts((self.form.problem.equation.name, interior, block) for block in cells)
        self.integrals += parts(own for own in system.assembler.integrations if own.integrand is not interior)
        self.walls = parts(own.integration for own in system.constraints.parts)
        self.totals = [parts(own) for own in system.totals.parts]
        nodes = np.concatenate([own.repeated.nodes.ravel() for own in self.integrals])
        entries = np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)
        self.scatter = sparse.csc_array(entries, (count * space.size, len(nodes)))
        self.anchors = system.totals.anchors


@dataclass(eq=False)
class Step:
    """One step's equations for the `changes` (s, size, m) of the fields since its `start`."""

    equations: StageEquations
    start: MarchState
    span: Span
    parameters: Parameters

    def __post_init__(self) -> None:
        self.system, self.tableau, self.form = (
            self.equations.system,
            self.equations.tableau,
            self.equations.form,
        )
        self.data: KernelData = self.form.coefficients(self.parameters, self.system.degree)
        self.times, self._seen = self.span.times(self.tableau), set[StagedIntegral]()
        self._stored_at_start: dict[StagedIntegral, np.ndarray] = {}
        # What the rates in each cell have beyond those of the nodes' values.
        self.beyond = None
        if self.start.local is not None:
            gaps = self.start.local - self.start.values[:, self.system.space.nodes]
            self.beyond = self.rates(np.broadcast_to(-gaps[0], (len(self.tableau), *gaps.shape[1:])), gaps)

    @property
    def follows_break(self) -> bool:
        return self.span.begin in self.form.stops.breaks

    def rates(self, changes: np.ndarray, start: np.ndarray | None = None) -> list[np.ndarray]:
        """Of each order, at the stages."""
        start, slopes = self.start.values if start is None else start, self.tableau.slopes / self.span.length
        found = [mixed(slopes, changes)]
        for earlier in start[1:]:
            found.append(mixed(slopes, found[-1] - earlier))
        return found

    def end(self, changes: np.ndarray) -> MarchState:
        values = np.array(
            [self.start.values[0] + changes[-1], *(own[-1] for own in self.rates(changes)[:-1])]
        )
        if self.beyond is None or len(values) == 1 or not self.beyond[0].any():
            return MarchState(self.span.last, values)
        local = values[:, self.system.space.nodes]
        local[1] += self.beyond[0][-1]
        return MarchState(self.span.last, values, local)

    def residual(self, changes: np.ndarray) -> StageResidual:
        """It is not finite where a term is not."""
        equations, columns, count = self.equations, self.columns(changes), len(self.tableau)
        local = [own.repeated.vectors(self.values(own, columns)) for own in equations.integrals]
        vector = equations.scatter @ np.concatenate([own.reshape(-1, self.form.fields) for own in local])
        return StageResidual(vector.reshape(count, -1, self.form.fields), *self.constraints(columns))

    def constraints(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `misses` and the `totals`."""
        equations, count = self.equations, len(self.tableau)
        misses, totals = [np.zeros((count, 0))], []
        for part, (_, _, kinds) in zip(equations.walls, self.system.constraints.parts, strict=True):
            values = self.values(part, columns)[0, :, 0].T.reshape(count, -1)
            misses.append(np.where(kinds.fixes.T.ravel(), values, 0))
        for (part,) in equations.totals:
            totals.append(self.values(part, columns)[0, :, 0].T)
        totals.append(columns[:, : self.form.fields].reshape(count, -1) @ equations.anchors.T)
        return np.hstack(misses), np.hstack(totals)

    def columns(self, changes: np.ndarray) -> Float[np.ndarray, "s*size (1+order)*m"]:
        levels = [self.start.values[0] + changes, *self.rates(changes)]
        return np.concatenate(levels, axis=2).reshape(-1, len(levels) * self.form.fields)

    def batch(self, part: StagedIntegral, columns: np.ndarray) -> PointBatch:
        local = columns[part.repeated.nodes]
        if self.beyond is not None and part.integrand is self.form.interior:
            beyond = np.concatenate([own[:, part.block.cells] for own in self.beyond], axis=-1)
            local[..., self.form.fields :] += beyond.reshape(*local.shape[:-1], -1)
        return self._batch(part, part.repeated, local, self.times)

    def values(self, part: StagedIntegral, columns: np.ndarray) -> np.ndarray:
        batch = self.batch(part, columns)
        if part.stored:
            stored = self._stored(part, batch).reshape(
                -1, len(self.tableau), len(part.block.geometry.weights)
            )
            rates = self.tableau.slopes @ (stored - self._stored_before(part)[:, None]) / self.span.length
            batch = batch._replace(stored=rates.reshape(len(rates), -1))
        if not isinstance(part.integrand, EdgeFlux):
            return kernels.values_of(part.integrand, self.data, batch)
        is_known = self.form.is_invariant or (part.are_steady and part in self._seen)
        if part.multiples is None or part.source is not self.parameters or not is_known:
            before, part.multiples = part.multiples, part.integrand.multiples(self.data, batch)
            part.are_steady = before is not None and np.allclose(before, part.multiples, 1e-12, 0)
            part.source = self.parameters
            self._seen.add(part)
        return part.integrand.values(self.data, batch, part.multiples)

    def flaws(self, changes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """The name of each term that is not finite, and a place where it is not."""
        columns = self.columns(changes)
        for part in (*self.equations.integrals, *self.equations.walls):
            values = self.values(part, columns)
            if (is_bad := ~np.isfinite(values.reshape(-1, values.shape[-1])).all(axis=0)).any():
                yield part.name, part.repeated.geometry.places[:, is_bad.argmax()]

    def _batch(self, part: StagedIntegral, block: Block, local: np.ndarray, times: np.ndarray) -> PointBatch:
        fields, count = self.form.fields, len(block.geometry.weights)
        batch = block.geometry._replace(
            jets=block.jets(local[..., :fields]),
            rates=block.jets(local[..., fields:], self.form.reads_slopes_of_rates),
            times=np.repeat(times, count // len(times)),
        )
        return batch._replace(given=part.given(batch, self.parameters))

    def _stored(self, part: StagedIntegral, batch: PointBatch) -> Float[np.ndarray, "k n"]:
        assert part.stored
        plain = batch._replace(weights=np.ones_like(batch.weights))
        return kernels.values_of(part.stored, self.data, plain)[0, :, 0]

    def _stored_before(self, part: StagedIntegral) -> Float[np.ndarray, "k n"]:
        if part not in self._stored_at_start:
            start, is_inside = self.start, part.integrand is self.form.interior
            has_own = start.local is not None and is_inside
            levels = start.local[:, part.block.cells] if has_own else start.values[:, part.block.nodes]  # type: ignore[index]
            local = np.concatenate([*levels, 0 * levels[0]], axis=-1)
            self._stored_at_start[part] = self._stored(
                part, self._batch(part, part.block, local, np.array([start.time]))
            )
        return self._stored_at_start[part]
