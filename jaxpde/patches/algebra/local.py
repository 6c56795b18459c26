"""One patch's weighted rows as a matrix, and the elimination of its own modes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.linalg import blas, lapack

from jaxpde.patches.algebra.skeleton import inverse_factor, triangle
from jaxpde.patches.layout.cells import FAINTEST, Frame
from jaxpde.patches.rows.mesh import Evaluation, PatchMesh
from jaxpde.patches.rows.weights import Weights

_ROUNDING = 2e-15  # of the diagonal: a shift of ten roundings keeps a singular matrix positive
_INTEGRAL_SHARE = 1e-4  # of the heaviest rows, which are far heavier than the integral itself


@dataclass(eq=False)
class Local:
    """`matrix` has a row for each mode of each field, and a column for each of the patch's rows.

    Each link is split into two rows that meet in a variable on the face. That changes no answer, and leaves
    the patch a least-squares problem of its own. The factor has the first `factored` rows. An
    `orthogonal` one comes from QR, which costs more than the normal equations and keeps twice their digits.
    """

    matrix: Float[np.ndarray, "unknowns rows"]
    links: slice
    factored: int
    fields: int
    frame: Frame | None
    damping: float
    orthogonal: bool

    @cached_property
    def inverse(self) -> Float[np.ndarray, "unknowns unknowns"]:
        """That of the lower triangular factor."""
        if self.orthogonal:
            return lapack.dtrtri(self._triangle[: len(self.matrix), : len(self.matrix)])[0].T
        rows = self.matrix[:, : self.links.stop]
        normal = rows @ rows.T
        for integral in self._integrals(normal.diagonal().copy()):
            normal += np.outer(integral, integral)
        return inverse_factor(normal, self._shift(normal.diagonal(), _ROUNDING))

    @cached_property
    def coupling(self) -> Float[np.ndarray, "unknowns links"]:
        if self.orthogonal:
            return -self._triangle[: len(self.matrix), len(self.matrix) :]
        return self.inverse @ self.matrix[:, self.links]

    def on_faces(self, width: int, columns: np.ndarray) -> np.ndarray:
        """What eliminating the first `width` unknowns leaves in some of the links, for `Skeleton`."""
        if self.orthogonal:
            return self._triangle[width:, len(self.matrix) :].take(columns, 1)
        coupling = self.coupling[:width].take(columns, 1)
        return coupling.T @ coupling

    @cached_property
    def _triangle(self) -> np.ndarray:
        own, links = self.matrix[:, : self.links.stop].T, self.links.stop - self.links.start
        squares = np.sum(own**2, axis=0)
        rows = np.vstack([own, *self._integrals(squares), np.diag(self._shift(squares, _ROUNDING**2) ** 0.5)])
        return triangle(np.hstack([rows, -np.eye(len(rows), links, -self.links.start)]))

    def _integrals(self, squares: np.ndarray) -> list[np.ndarray]:
        parts = self.matrix[:, self.links.stop : self.factored].T
        return [
            own * np.sqrt(_INTEGRAL_SHARE / (np.max(own**2 / (squares + 1e-300)) + 1e-300)) for own in parts
        ]

    def _shift(self, squares: np.ndarray, rounding: float) -> np.ndarray:
        diagonal = squares.reshape(-1, self.fields)
        shift = (rounding + self.damping) * diagonal + 1e-30 * diagonal.max(axis=0) + 1e-290
        if self.frame:  # modes that are nearly zero on a cut patch must not grow without bound outside it
            shift += np.outer(np.sum((FAINTEST * self.frame.to_legendre) ** 2, axis=0), diagonal[0])
        return shift.ravel()


class LocalAssembler:
    """Makes each patch's `Local`, and a key that is equal for patches whose matrices are."""

    def __init__(self, mesh: PatchMesh, evaluation: Evaluation, weights: Weights, damping: float) -> None:
        self.mesh, self.weights, self.damping = mesh, weights, damping
        self.slopes, self.rounded, self.patterns = [], [], []
        for block, linear, own in zip(mesh.blocks, evaluation.blocks, weights.blocks, strict=True):
            factor = own * block.shares if block.summed else own * np.sqrt(len(block.sides))
            sides = [
                slopes * (sign * factor)[:, None] * np.repeat(stretches.T, block.sizes, axis=1)
                for slopes, stretches, sign in zip(linear.slopes, block.stretches, (1, -1), strict=False)
            ]
            self.slopes.append(sides)
            self.rounded.append([side.astype(np.float32) for side in sides])
            felt = np.any([side.any(axis=2) for side in sides], axis=0)
            plains = block.expansion.plains
            self.patterns.append(
                [(e, q, *plains[q]) for e, q in np.argwhere(felt) if plains[q][0] < mesh.layout.fields]
            )
        self.ties = np.sqrt(2) * np.tile(weights.ties, 2) * mesh.ties.stretches
        # An integral would fill the factor. One patch's part of it keeps the factor regular.
        integrals = [block.owners[0] for block in mesh.blocks if block.summed]
        self.keepers = {int(owners[mesh.volumes[owners].argmax()]) for owners in integrals}

    def key(self, patch: int) -> tuple:
        mesh, side = self.mesh, self.mesh.ties.sides[patch]
        pieces = []
        for number, which, piece, _ in mesh.shares[patch].entries:
            block = mesh.blocks[number]
            slopes = self.rounded[number][which][..., block.part(piece)]
            boosts = self.weights.boosts[number]
            boost = (
                None
                if boosts is None
                else (block.sides[0][piece].samples, boosts[piece, :, 0].round(6).tobytes())
            )
            pieces.append((block.expansion, block.sides[which][piece].samples, slopes.tobytes(), boost))
        cut = mesh.patches[patch].cell if patch in mesh.frames else None
        ties = self.ties[:, side.slots].astype(np.float32).tobytes()
        return *pieces, side.key, ties, cut, patch in self.keepers, self.damping

    def local(self, patch: int, orthogonal: bool = False) -> Local:
        mesh, share, side = self.mesh, self.mesh.shares[patch], self.mesh.ties.sides[patch]
        matrix = np.zeros((mesh.modes, mesh.layout.fields, len(share.rows)))
        for number, which, piece, start in share.entries:
            block = mesh.blocks[number]
            samples = block.sides[which][piece].samples
            slopes = self.slopes[number][which][..., block.part(piece)]
            tables = {orders: samples.table(orders) for *_, orders in self.patterns[number]}
            rows = np.zeros((mesh.modes, mesh.layout.fields, block.term.size, len(samples)))
            for equation, plain, field, orders in self.patterns[number]:
                rows[:, field, equation] += tables[orders] * slopes[equation, plain]
            self.weights.boost(number, piece, rows)
            flat = rows.sum(axis=3) if block.summed else rows.reshape(*rows.shape[:2], -1)
            matrix[..., start : start + flat.shape[2]] = flat
        start = share.ties
        for field, columns in enumerate(share.columns):
            weights = self.ties[field, side.slots[columns]]
            np.multiply(
                side.matrix.take(columns, 1), weights, out=matrix[:, field, start : start + len(columns)]
            )
            start += len(columns)
        if frame := mesh.frames.get(patch):
            by_mode = matrix.reshape(mesh.modes, -1)
            matrix = blas.dtrmm(1.0, frame.to_legendre, by_mode.T, side=1, overwrite_b=True).T
        factored = len(share.rows) if patch in self.keepers else share.links.stop
        return Local(
            matrix.reshape(-1, len(share.rows)),
            share.links,
            factored,
            mesh.layout.fields,
            frame,
            self.damping,
            orthogonal,
        )
