"""Weights that put every row in the same terms: how far a residual there would move the fields.

They come from the slopes of the linearised equation, so the user's units make no difference.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxpde.drivers.accuracy import NEGLIGIBLE_FIELD, ROUNDING, Couplings, Sizes
from jaxpde.patches.rows.blocks import BlockSlopes, RowBlock
from jaxpde.patches.rows.mesh import Coefficients, Evaluation, PatchMesh
from jaxpde.physics.scales.balance import natural_sizes

# A derivative multiplies a residual by a rate over half the patch's width. It rises with the residual's
# degree, from that of a mean up to a share of the patch's own degree.
_RATE_OF_MEAN, _RATE_STEP, _RATE_PER_DEGREE = 0.5, 0.6, 0.5
# A flux or a force that leaks from one patch is missed by all the others, so it weighs this much more.
CONSERVATION = 30.0
_STEEPEST = 1e3  # a layer that is thinner beside its patch counts as this thin, to keep digits
_TINY = 1e-300


@dataclass(frozen=True)
class Balance:
    """The equation's slopes in the fields' plain derivatives: their size on each patch."""

    mesh: PatchMesh
    slopes: Float[np.ndarray, "patches size plains"]
    owners: Float[np.ndarray, "plains fields"]
    orders: Float[np.ndarray, "plains d"]

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Balance":
        block, (slopes,) = evaluation.mesh.blocks[0], evaluation.blocks[0].slopes
        means = np.add.reduceat(np.abs(slopes) * block.shares, block.ends[:-1], axis=2).transpose(2, 0, 1)
        owners = np.array([[field] for field, _ in block.expansion.plains]) == np.arange(block.layout.fields)
        return cls(evaluation.mesh, means, 1.0 * owners, block.orders)

    @property
    def gentle_rates(self) -> Float[np.ndarray, " d"]:
        """Those of a field that rises and falls once across the patches."""
        return np.pi / (self.mesh.high.max(axis=0) - self.mesh.low.min(axis=0))

    @cached_property
    def gentle_parts(self) -> Float[np.ndarray, "size plains"]:
        """The size of each part of the equation, for such fields of size one."""
        return np.tensordot(self.mesh.volumes, self.slopes, 1) * np.prod(
            self.gentle_rates**self.orders, axis=1
        )

    @property
    def couplings(self) -> Couplings:
        return self.gentle_parts @ self.owners

    @property
    def peclet(self) -> float:
        """How much the odd derivatives in space outweigh the highest ones."""
        orders, ratios = self.orders[:, : self.mesh.layout.space_dimension].sum(axis=1), [0.0]
        for own in self.owners.T:
            top = orders[own > 0].max(initial=0)
            highest = self.gentle_parts @ (own * (orders == top))
            odd = self.gentle_parts @ (own * (orders % 2 == 1) * (orders < top))
            ratios += list(odd[highest > 0] / highest[highest > 0])
        return max(ratios)

    def spreads(self, coefficients: Coefficients) -> Sizes:
        """How much each field varies or, while it is constant, is likely to."""
        norms = self.mesh.norms(coefficients)
        spreads = np.where(norms.variation > ROUNDING * norms.rms, norms.variation, 0)
        if not spreads.any():
            return self._evenly_balanced()
        for _ in spreads[1:]:
            natural = natural_sizes(self.couplings, spreads)
            spreads = np.where(spreads > 0, np.maximum(spreads, NEGLIGIBLE_FIELD * natural), natural)
        return np.where(spreads > 0, spreads, spreads.max())

    def _evenly_balanced(self) -> Sizes:
        """The sizes at which the parts of each equation are most nearly equal, on a logarithmic scale."""
        effects = self.couplings
        equations, fields = np.nonzero(effects)
        design = np.hstack([np.eye(len(effects))[equations], np.eye(effects.shape[1])[fields]])
        return np.exp(np.linalg.lstsq(design, -np.log(effects[equations, fields]))[0][len(effects) :])


class Weights:
    """A residual that is even across a patch moves the fields most, so it weighs more than one that ripples.

    Without that, least squares gives up conservation to smooth away a singular corner. `blocks` has the
    weights of ripples, and `boosts` the factor on the mean over each piece. The degrees between get a part
    of it.
    """

    def __init__(self, balance: Balance, evaluation: Evaluation, spreads: Sizes, mesh: PatchMesh) -> None:
        self.mesh, steepest = mesh, _RATE_PER_DEGREE * mesh.degree
        ripples, means = (_AtRate(balance, evaluation, spreads, mesh, r) for r in (steepest, _RATE_OF_MEAN))
        self.blocks, self.sizes, self.slackness = ripples.blocks, ripples.sizes, ripples.slackness
        degrees, first_order = np.arange(mesh.boxes.degree + 1), np.log(steepest / _RATE_OF_MEAN)
        parts = np.log(steepest / np.minimum(_RATE_OF_MEAN + _RATE_STEP * degrees, steepest)) / first_order
        conserved = CONSERVATION ** np.maximum(1 - degrees / 2, 0)
        self.boosted = int(np.sum((parts > 0) | (conserved > 1)))
        self.boosts: list[np.ndarray | None] = []
        for block, low, high in zip(mesh.blocks, ripples.blocks, means.blocks, strict=True):
            starts = [0] if block.summed else block.ends[:-1]
            of_mean, of_ripple = (np.add.reduceat(own, starts, axis=1) for own in (high, low))
            ratios = np.maximum(of_mean / (of_ripple + _TINY), 1).T[..., None]
            boosts = ratios**parts * conserved ** np.minimum(np.log(ratios) / first_order, 1)
            self.boosts.append(
                None if block.summed or ratios.max() < 1.01 else boosts[..., : self.boosted] - 1
            )
        degrees = mesh.ties.degree
        self.ties = (
            ripples.ties * np.maximum(means.ties / ripples.ties, 1) ** parts[degrees] * conserved[degrees]
        )
        self._diagonal = np.concatenate(
            [*(weights.ravel() for weights in self.blocks), self.ties[mesh.ties.tied]]
        )

    def __call__(self, rows: Float[np.ndarray, "rows *k"]) -> Float[np.ndarray, "rows *k"]:
        weighted = np.ascontiguousarray(rows.T) * self._diagonal
        for number, block in enumerate(self.mesh.blocks):
            if self.boosts[number] is not None:
                own = weighted[..., self.mesh.offsets[number] : self.mesh.offsets[number + 1]]
                own = own.reshape(*own.shape[:-1], block.term.size, -1)
                for piece in range(len(block.sizes)):
                    self.boost(number, piece, own[..., block.part(piece)])
        return weighted.T

    def boost(self, number: int, piece: int, rows: Float[np.ndarray, "*k size m"]) -> None:
        """Add the boosts to one piece's rows of a block, in place."""
        if (boosts := self.boosts[number]) is not None:
            basis, degrees = self.mesh.blocks[number].sides[0][piece].samples.moments(self.boosted)
            moments = (rows.reshape(-1, len(basis)) @ basis).reshape(*rows.shape[:-1], -1) * boosts[piece][
                :, degrees
            ]
            rows += (moments.reshape(-1, len(degrees)) @ basis.T).reshape(rows.shape)


class _AtRate:
    """The weights for residuals that vary at one rate, in radians over half a patch.

    `sizes` are the fields' on each patch, where a pressure outgrows its spread. `slackness` is how much
    faster than the rate the equation lets the fields vary along each axis.
    """

    def __init__(
        self, balance: Balance, evaluation: Evaluation, spreads: Sizes, mesh: PatchMesh, rate: float
    ) -> None:
        self.mesh = mesh
        self.rates = 2 * rate / (mesh.high - mesh.low)
        parts = balance.slopes * np.prod(self.rates[:, None] ** balance.orders, axis=2)[:, None]
        effects = parts @ balance.owners
        self.sizes = np.tile(spreads, (len(mesh), 1))
        for _ in range(2 if len(spreads) > 1 else 0):
            largest = (effects * self.sizes[:, None]).max(axis=2, keepdims=True)
            to_matter = np.where(effects > 0, largest / (effects + _TINY), np.inf).min(axis=1)
            self.sizes = np.where(np.isfinite(to_matter), to_matter, self.sizes)
        self.responses = self._responses(balance, parts)
        self.blocks = [self._of_block(*pair) for pair in zip(mesh.blocks, evaluation.blocks, strict=True)]
        self.ties = self._of_ties()

    def _responses(self, balance: Balance, parts: np.ndarray) -> Float[np.ndarray, "patches fields d"]:
        """The rate along each axis at which the highest derivative balances the rest of the equation.

        A jump in a derivative moves the field by the jump over this rate: little in a thin layer, and much
        across a thin patch, whose own width is no guide.
        """
        orders = self.mesh.layout.orders
        ratios = np.zeros((len(self.mesh), *orders.shape))
        for (field, axis), top in np.ndenumerate(self.mesh.layout.orders):
            if top:
                own = (balance.orders[:, axis, None] == np.arange(top + 1)) * balance.owners[:, field, None]
                by_order = parts @ own
                lower = (by_order[..., :-1] / (by_order[..., -1:] + _TINY)) ** (1 / np.arange(top, 0, -1))
                ratios[:, field, axis] = np.where(by_order[..., -1] > 0, lower.max(axis=2), np.inf).min(
                    axis=1
                )
        self.slackness = np.minimum(ratios.max(axis=1), _STEEPEST)
        ratios = np.where(orders > 1, ratios, 1.0)
        least = np.minimum(balance.gentle_rates, self.rates)
        return np.maximum(np.minimum(ratios, _STEEPEST) * self.rates[:, None], least[:, None])

    def _of_block(self, block: RowBlock, linear: BlockSlopes) -> Float[np.ndarray, "size m"]:
        fields = np.array([field for field, _ in block.expansion.plains])
        is_field, fields = fields < self.mesh.layout.fields, np.minimum(fields, self.mesh.layout.fields - 1)
        if not is_field.any():  # a condition on an unknown field alone is left to the search for unknowns
            return np.zeros(linear.residuals.shape)
        sizes = 0.0
        for owners, slopes in zip(block.owners, linear.slopes, strict=True):
            responses, rates = self.responses[owners][:, fields], self.rates[owners, None]
            if block is self.mesh.blocks[0]:  # integrating the equation across a patch undoes one derivative
                responses = np.minimum(responses, rates)
                reads = np.prod(np.where(block.orders, rates * responses ** (block.orders - 1), 1), axis=2)
            else:
                reads = np.prod(responses**block.orders, axis=2)
            reads *= self.sizes[owners][:, fields] * is_field
            sizes = sizes + np.einsum("eqm,qm->em", np.abs(slopes), np.repeat(reads.T, block.sizes, axis=1))
        if block.summed:
            total = sizes @ block.shares
            return 1 / np.where(total > 0, total, 1.0)[:, None]
        means = np.repeat(np.add.reduceat(sizes * block.shares, block.ends[:-1], axis=1), block.sizes, axis=1)
        sizes = np.maximum(means, sizes / 4)
        fallback = np.max(sizes, axis=1, keepdims=True)
        return np.sqrt(block.shares) / np.where(sizes > 0, sizes, np.where(fallback > 0, fallback, 1.0))

    def _of_ties(self) -> Float[np.ndarray, "fields traces"]:
        ties = self.mesh.ties
        sizes = np.sqrt(self.sizes[ties.first]) * np.sqrt(self.sizes[ties.second])
        responses = np.sqrt(
            self.responses[ties.first, :, ties.axis] * self.responses[ties.second, :, ties.axis]
        )
        return (np.sqrt(ties.share)[:, None] / sizes).T[:, ties.face] / responses.T[
            :, ties.face
        ] ** ties.order
