"""The linearised least-squares problem on a mesh, solved in the solution's degree or in the richer one."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import Sizes
from jaxpde.patches.algebra.local import Local, LocalAssembler
from jaxpde.patches.algebra.skeleton import Skeleton, dissect, numbers_needed, plan_merges
from jaxpde.patches.rows.mesh import Coefficients, Evaluation, PatchMesh
from jaxpde.patches.rows.weights import Balance, Weights

_ACCURACY = 1e-3  # of a step, since Newton's next one corrects it
_MOST_ITERATIONS = 20  # the factor is nearly exact, so more would only chase a free mode

Columns = Float[np.ndarray, "patches unknowns k"]


@dataclass
class Workspace:
    """What one system leaves to the next.

    A patch or a whole slab that has not changed is not factored again.
    """

    locals: dict[tuple, Local] = field(default_factory=dict)
    skeletons: dict[tuple, Skeleton] = field(default_factory=dict)
    proportions: np.ndarray | None = None
    orthogonal: bool = False

    def use_orthogonal_factors(self) -> None:
        self.orthogonal, self.locals, self.skeletons = True, {}, {}

    def is_stale(self, spreads: np.ndarray) -> bool:
        """Whether the fields' proportions have changed enough to call for new weights."""
        return self.proportions is None or np.ptp(np.log(spreads / self.proportions)) > np.log(8)


class System:
    """Vectors of unknowns are in each patch's own orthonormal modes.

    Rows are weighted, in the first field's unit.
    """

    def __init__(self, evaluation: Evaluation, workspace: Workspace, damping: float = 0.0) -> None:
        self.mesh = mesh = evaluation.mesh
        self.evaluation, self.workspace, self.budget = evaluation, workspace, mesh.layout.budget
        self.balance = Balance.of(evaluation)
        self.couplings, self.spreads = self.balance.couplings, self.balance.spreads(evaluation.coefficients)
        if workspace.is_stale(self.spreads):
            workspace.proportions = self.spreads / self.spreads[0]
        assert workspace.proportions is not None
        self.proportions = workspace.proportions
        self.weights = Weights(self.balance, evaluation, self.proportions, mesh)
        self._factor_is_exact = damping > 0
        self.orthogonal = workspace.orthogonal

        assembler = LocalAssembler(mesh, evaluation, self.weights, damping)
        keys = [assembler.key(patch) for patch in range(len(mesh))]
        distinct = {key: patch for patch, key in enumerate(keys)}
        width, shares = mesh.modes * mesh.layout.fields, [mesh.shares[patch] for patch in distinct.values()]
        self._own_numbers = width * sum(width + len(s.rows) + s.links.stop - s.links.start for s in shares)
        self.numbers: float = self._own_numbers
        self.budget.check_room(self.numbers)
        kept = workspace.locals = {key: workspace.locals[key] for key in distinct if key in workspace.locals}
        if len(kept) < len(distinct):
            workspace.skeletons.clear()
        for key, patch in distinct.items():
            if key not in kept:
                self.budget.check_time()
                kept[key] = assembler.local(patch, self.orthogonal)
        self.locals = [kept[key] for key in keys]

    def step(self, residual: Evaluation, negligible: Sizes) -> Coefficients:
        floor = float(np.min(negligible / self.proportions))
        return self.mesh.to_legendre(self.cancel(self.weights(residual.residual), False, floor))

    def norm(self, residual: Evaluation) -> float:
        return float(np.linalg.norm(self.weights(residual.residual)))

    def holds_at(self, residual: Evaluation) -> bool:
        pairs = zip(self.evaluation.blocks, residual.blocks, strict=True)
        return all(all(map(np.array_equal, then.slopes, now.slopes)) for then, now in pairs)

    def is_stale(self, weights: Coefficients) -> bool:
        return self.workspace.is_stale(self.balance.spreads(weights))

    def change(self, own: Coefficients, rich: bool = True) -> Float[np.ndarray, " rows"]:
        """That of the weighted rows."""
        return self.times(own.reshape(len(own), -1, 1), rich)[:, 0]

    def times(self, vectors: Columns, rich: bool = True) -> Float[np.ndarray, "rows k"]:
        width = self._width(rich)
        parts = [
            local.matrix[:width].T @ own[:width] for local, own in zip(self.locals, vectors, strict=True)
        ]
        return self.mesh.gather @ np.concatenate(parts)

    def transposed(self, rows: Float[np.ndarray, "rows k"], rich: bool = True) -> Columns:
        width, starts, spread = self._width(rich), self.mesh.starts.tolist(), self.mesh.gather.T @ rows
        vectors = np.zeros((len(self.mesh), self._width(True), rows.shape[1]))
        for patch, local in enumerate(self.locals):
            np.matmul(
                local.matrix[:width], spread[starts[patch] : starts[patch + 1]], out=vectors[patch, :width]
            )
        return vectors

    def slope_on(self, mesh: PatchMesh, evaluation: Evaluation) -> Columns:
        """The gradient of the squared residual, for the same patches with other points."""
        weights = Weights(self.balance, evaluation, self.proportions, mesh)
        assembler = LocalAssembler(mesh, evaluation, weights, 0.0)
        spread = mesh.gather.T @ (weights(evaluation.residual))
        parts = enumerate(np.split(spread[:, None], mesh.starts[1:-1]))
        return np.array([assembler.local(patch).matrix @ rows for patch, rows in parts])

    def cancel(self, residual: Float[np.ndarray, " rows"], rich: bool, floor: float = 0.0) -> Coefficients:
        """The change in the fields that best cancels a weighted residual."""
        return self.solve(-residual[:, None], rich, floor=floor).reshape(len(self.mesh), self.mesh.modes, -1)

    def solve(
        self, rows: np.ndarray | None, rich: bool, pull: Columns | None = None, floor: float = 0.0
    ) -> Columns:
        """The x for which A^T A x = A^T rows + pull, by conjugate gradients with the factor.

        They stop once the next change is a small share of x, or has a `size` below the floor.
        """

        def gradient(left: np.ndarray | None) -> Columns:
            pulled = 0.0 if left is None else self.transposed(left, rich)
            return pulled + (0.0 if pull is None else pull)  # type: ignore[return-value]

        slope = gradient(rows)
        direction = self.precondition(slope, rich)
        if self._factor_is_exact:
            return direction
        result, left, energy = np.zeros_like(direction), rows, np.einsum("kna,kna->a", slope, direction)
        # The factor lacks each integral and has a part in its place, which takes two iterations to undo.
        unfactored = 2 * sum(block.count for block in self.mesh.blocks if block.summed)
        for iteration in range(_MOST_ITERATIONS + unfactored):
            change = self.times(direction, rich)
            length = np.divide(
                energy, squares := np.sum(change**2, axis=0), np.zeros_like(energy), where=squares > 0
            )
            result += length * direction
            left = -length * change if left is None else left - length * change
            slope = gradient(left)
            correction = self.precondition(slope, rich)
            remaining, wanted = self.size(correction), _ACCURACY * self.size(result)
            if iteration >= unfactored and np.all(remaining <= np.maximum(wanted, floor)):
                at_once = np.all((remaining < wanted) & (np.abs(length - 1) < _ACCURACY))
                self._factor_is_exact = bool(at_once and not iteration)
                break
            energy, before = np.einsum("kna,kna->a", slope, correction), energy
            direction = (
                correction + np.divide(energy, before, np.zeros_like(energy), where=before > 0) * direction
            )
        return result

    def size(self, vectors: Columns) -> Float[np.ndarray, " k"]:
        """The root mean square of each column, in the first field's unit."""
        by_field = vectors.reshape(len(self.mesh), self.mesh.modes, self.mesh.layout.fields, -1)
        return np.sqrt(
            np.einsum("k,f,kfa->a", self.mesh.volumes, self.proportions**-2, np.sum(by_field**2, axis=1))
        )

    def precondition(self, vectors: Columns, rich: bool) -> Columns:
        self.budget.check_time()
        width, skeleton = self._width(rich), self._rich_skeleton if rich else self._low_skeleton
        rows, signs, ends = self._links
        pairs = list(zip(self.locals, vectors, strict=True))
        halfway = [local.inverse[:width, :width] @ own[:width] for local, own in pairs]
        loads = np.concatenate(
            [local.coupling[:width].T @ own for local, own in zip(self.locals, halfway, strict=True)]
        )
        faces = np.zeros((self.mesh.gather.shape[0], vectors.shape[2]))
        faces[rows[signs > 0]] = loads[signs > 0]
        faces[rows[signs < 0]] += loads[signs < 0]
        skeleton.solve(faces)
        result, found = np.zeros_like(vectors), faces[rows]
        for patch, (local, own) in enumerate(zip(self.locals, halfway, strict=True)):
            own += local.coupling[:width] @ found[ends[patch] : ends[patch + 1]]
            np.matmul(local.inverse[:width, :width].T, own, out=result[patch, :width])
        return result

    def _width(self, rich: bool) -> int:
        return (self.mesh.modes if rich else self.mesh.low_modes) * self.mesh.layout.fields

    @cached_property
    def _links(self) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """For the links of all patches in turn: their rows, their sides, and where each patch's begin."""
        shares = self.mesh.shares
        ends = np.cumsum([0, *(len(share.signs) for share in shares)]).tolist()
        return (
            np.concatenate([s.rows[s.links] for s in shares]),
            np.concatenate([s.signs for s in shares]),
            ends,
        )

    @cached_property
    def _rich_skeleton(self) -> Skeleton:
        return self._skeleton(True)

    @cached_property
    def _low_skeleton(self) -> Skeleton:
        return self._skeleton(False)

    def _skeleton(self, rich: bool) -> Skeleton:
        mesh, workspace, width = self.mesh, self.workspace, self._width(rich)
        key = rich, tuple(self.locals), self._links[0].tobytes()
        if key in workspace.skeletons:
            return workspace.skeletons[key]
        workspace.skeletons = {k: kept for k, kept in workspace.skeletons.items() if k[1:] == key[1:]}

        if rich not in mesh.merges:
            is_low = np.broadcast_to(mesh.ties.is_low, mesh.ties.tied.shape)[mesh.ties.tied]
            counts = np.concatenate([np.ones(mesh.offsets[-1], bool), is_low | rich])
            columns = [np.flatnonzero(counts[share.rows[share.links]]) for share in mesh.shares]
            variables = [
                share.rows[share.links][own] for share, own in zip(mesh.shares, columns, strict=True)
            ]
            groups = (
                [m.groups for m in mesh.merges[not rich][1]]
                if mesh.merges
                else dissect(mesh.low + mesh.high, mesh.pairs)
            )
            mesh.merges[rich] = columns, plan_merges(variables, groups, len(counts))
        columns, merges = mesh.merges[rich]
        self.numbers = max(self.numbers, self._own_numbers + numbers_needed(merges) * (1.2 if rich else 2))
        self.budget.check_room(self.numbers)

        def of_patch(patch: int) -> np.ndarray:
            return self.locals[patch].on_faces(width, columns[patch])

        workspace.skeletons[key] = Skeleton(merges, of_patch, self.budget, self.orthogonal)
        return workspace.skeletons[key]
