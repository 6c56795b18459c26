"""A set of patches with all their rows: those of the terms, and the ties."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxpde import polynomials
from jaxpde.drivers.accuracy import Norms
from jaxpde.drivers.parameters import Parameters
from jaxpde.patches.basis.piecewise import Piecewise
from jaxpde.patches.layout.layout import Layout
from jaxpde.patches.layout.patches import Patch
from jaxpde.patches.rows.blocks import BlockSlopes, RowBlock
from jaxpde.patches.rows.placing import BlockBuilder
from jaxpde.patches.rows.ties import ENRICHMENT, Ties
from jaxpde.physics.fields import pooled
from jaxpde.solution.findings import Cause, Finding

Coefficients = Float[np.ndarray, "patches modes fields"]


class Entry(NamedTuple):
    """A piece of one side of a block, and the first of its rows among its patch's."""

    block: int
    side: int
    piece: int
    start: int


class Share(NamedTuple):
    """One patch's rows: its own, then its `links`, each of which one neighbour has too, then any integrals.

    The links end with the ties, which begin at `ties` and take the `columns` of its traces for each field.
    """

    entries: list[Entry]
    links: slice
    ties: int
    columns: list[np.ndarray]
    rows: np.ndarray
    signs: np.ndarray


@dataclass(frozen=True)
class Evaluation:
    """All the rows at some coefficients, before they are weighted."""

    mesh: "PatchMesh"
    coefficients: Coefficients
    residual: Float[np.ndarray, " rows"]
    blocks: list[BlockSlopes]

    @cached_property
    def flaw(self) -> Finding | None:
        for block, linear in zip(self.mesh.blocks, self.blocks, strict=True):
            slopes = sum(side.sum(axis=1) for side in linear.slopes)
            for cause, values in (Cause.NOT_FINITE, linear.residuals), (Cause.NO_FINITE_SLOPE, slopes):
                if (bad := np.flatnonzero(~np.isfinite(values).all(axis=0))).size:
                    return Finding.of(
                        cause, None, self.mesh.layout.place(block.points[bad[0]]), term=block.term.name
                    )
        return None if np.isfinite(self.residual).all() else Finding(Cause.DIVERGED)

    def by_unknowns(self) -> Float[np.ndarray, "rows unknowns"]:
        rows = np.concatenate([b.by_unknowns.reshape(b.residuals.size, -1) for b in self.blocks])
        return np.pad(rows, [(0, len(self.residual) - len(rows)), (0, 0)])


class PatchMesh:
    """The solution has the given `degree`. Coefficients always have room for the richer one of its error.

    `before` has the fields up to the first time, if a slab came before. `extra` is as for `BlockBuilder`.
    """

    def __init__(
        self,
        layout: Layout,
        patches: Sequence[Patch],
        degree: int,
        before: Piecewise | None = None,
        extra: int = 0,
    ) -> None:
        self.layout, self.patches = layout, patches
        self.degree, self.before, self.extra = degree, before, extra
        dimension, rich = self.layout.dimension, degree + ENRICHMENT
        self.modes, self.low_modes = polynomials.count(dimension, rich), polynomials.count(dimension, degree)
        self.low, self.high = (
            np.array([[*corner(patch.cell), *patch.span[end : end + 1]] for patch in patches])
            for end, corner in enumerate((lambda cell: cell.low, lambda cell: cell.high))
        )
        regions = np.array([patch.cell.region for patch in patches])
        self.boxes = Piecewise(self.low, self.high, regions, np.zeros((len(patches), 0, 0)), rich)
        self.merges: dict[bool, tuple[list, list]] = {}  # the order of elimination, kept for the next system

    def __len__(self) -> int:
        return len(self.patches)

    @cached_property
    def frames(self) -> dict:
        """Those of the cut patches, by number."""
        found = (patch.cell.frame(self.boxes.degree, bool(patch.span)) for patch in self._in_time())
        return {number: frame for number, frame in enumerate(found) if frame}

    @cached_property
    def volumes(self) -> Float[np.ndarray, " patches"]:
        """As shares of the whole."""
        volumes = np.array([patch.cell.inside(self.boxes.degree).measure for patch in self._in_time()])
        volumes *= (self.high - self.low)[:, -1] if self.layout.time else 1
        return volumes / volumes.sum()

    @cached_property
    def blocks(self) -> list[RowBlock]:
        blocks = BlockBuilder(self.layout, self.patches, self.boxes, self.extra).blocks(self.before)
        return sorted(blocks, key=lambda block: (block.summed, len(block.sides)))

    @cached_property
    def ties(self) -> Ties:
        return Ties(self.layout, self.patches, self.boxes)

    @property
    def pairs(self) -> np.ndarray:
        """The two patches of each face."""
        joints = (np.column_stack(block.owners) for block in self.blocks if len(block.sides) == 2)
        return np.concatenate([np.column_stack([self.ties.first, self.ties.second]), *joints])

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where the rows of each block begin, then where the ties do."""
        return np.cumsum([0, *(block.count for block in self.blocks)])

    @cached_property
    def shares(self) -> list[Share]:
        listed: list[list[tuple[int, int, int]]] = [[] for _ in self.patches]
        for number, block in enumerate(self.blocks):
            for side, owners in enumerate(block.owners):
                for piece, patch in enumerate(owners.tolist()):
                    listed[patch].append((number, side, piece))
        return [self._share(patch, pieces) for patch, pieces in enumerate(listed)]

    @cached_property
    def gather(self) -> sparse.csr_array:
        """From the rows of all patches, one after another, to the rows of the whole."""
        rows = np.concatenate([share.rows for share in self.shares])
        gains = np.ones(len(rows))
        for start, share in zip(self.starts, self.shares, strict=False):
            gains[start + share.links.start : start + share.links.stop] = share.signs / np.sqrt(2)
        shape = self.offsets[-1] + self.ties.count, len(rows)
        return sparse.csc_array((gains, rows, np.arange(len(rows) + 1)), shape).tocsr()

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *(len(share.rows) for share in self.shares)])

    def evaluate(self, coefficients: Coefficients, parameters: Parameters) -> Evaluation:
        blocks = [block.linearise(coefficients, parameters) for block in self.blocks]
        rows = [*(block.residuals.ravel() for block in blocks), self.ties.jumps(coefficients)]
        return Evaluation(self, coefficients, np.concatenate(rows), blocks)

    def to_own(self, coefficients: Coefficients) -> Coefficients:
        """From Legendre modes to those that are orthonormal on each patch, for steps and norms."""
        own = coefficients.copy()
        for number, frame in self.frames.items():
            own[number] = frame.to_own @ own[number]
        return own

    def to_legendre(self, own: Coefficients) -> Coefficients:
        coefficients = own.copy()
        for number, frame in self.frames.items():
            coefficients[number] = frame.to_legendre @ own[number]
        return coefficients

    def rms(self, own: Coefficients) -> Float[np.ndarray, " fields"]:
        return np.sqrt(self.volumes @ np.einsum("knf,knf->kf", own, own))

    def centred(self, coefficients: Coefficients) -> tuple[Float[np.ndarray, " fields"], Coefficients]:
        """Each field's mean, and the own modes of the rest. The first mode is one in both bases."""
        present = self.layout.problem.scope.presence[self.boxes.regions]
        volumes, shifted = self.volumes[:, None] * present, coefficients.copy()
        level = np.take_along_axis(coefficients[:, 0], volumes.argmax(axis=0)[None], 0)[0]
        shifted[:, 0] -= level * present  # first, so that the change of basis rounds only what varies
        own = self.to_own(shifted)
        own[:, 0] -= present * (rest := np.average(own[:, 0], 0, volumes))
        return level + rest, own

    def norms(self, coefficients: Coefficients) -> Norms:
        mean, own = self.centred(coefficients)
        return Norms(mean, pooled(self.rms(own), self.layout.problem.fields))

    def highest_modes(self, coefficients: Coefficients) -> Coefficients:
        """Its own, of the solution's last two degrees and above."""
        return self.to_own(coefficients)[:, polynomials.count(self.layout.dimension, self.degree - 2) :]

    def squares(self, rows: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " patches"]:
        """The sum of squares over each patch's rows. Neighbours share those of their links."""
        return np.add.reduceat((self.gather.T @ rows) ** 2, self.starts[:-1])

    def piecewise(self, coefficients: Coefficients) -> Piecewise:
        return self.boxes.with_coefficients(coefficients)

    def _in_time(self) -> Iterator[Patch]:
        """The geometry of a cut cell takes long."""
        for patch in self.patches:
            self.layout.budget.check_time()
            yield patch

    def _share(self, patch: int, pieces: list[tuple[int, int, int]]) -> Share:
        entries, rows, signs, count, integrals = [], [], [], 0, []
        for number, side, piece in pieces:
            block = self.blocks[number]
            if block.summed:
                integrals.append((number, side, piece))
                continue
            points = np.arange(block.ends[piece], block.ends[piece + 1])
            rows.append(
                (self.offsets[number] + block.ends[-1] * np.arange(block.term.size)[:, None] + points).ravel()
            )
            signs += [np.full(len(rows[-1]), 1 - 2 * side)] * (len(block.sides) - 1)
            entries.append(Entry(number, side, piece, count))
            count += len(rows[-1])
        links, ties, slots = count - sum(map(len, signs)), count, self.ties.sides[patch].slots
        side_of, trace = np.divmod(slots, max(self.ties.traces, 1))
        columns = [np.flatnonzero(tied[trace]) for tied in self.ties.tied]
        for field, own in enumerate(columns):
            rows.append(self.offsets[-1] + self.ties.rows[field, trace[own]])
            signs.append(1 - 2 * side_of[own])
            count += len(own)
        links_end = count
        for number, side, piece in integrals:
            entries.append(Entry(number, side, piece, count))
            rows.append(np.arange(self.offsets[number], self.offsets[number + 1]))
            count += len(rows[-1])
        return Share(
            entries, slice(links, links_end), ties, columns, np.concatenate(rows), np.concatenate(signs)
        )
