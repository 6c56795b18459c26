"""From the subranges and their members to one function, and the error of that function itself."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular

from jaxpde.family import leja
from jaxpde.family.ansatz import Blend, Interpolant
from jaxpde.family.members import Place
from jaxpde.family.subranges import Subrange

# The share of the tolerance that may be lost by keeping only some members.
_FOR_COMPRESSION = 0.04


def assemble(subranges: Sequence[Subrange], tolerance: float) -> Interpolant:
    """For each field, a few members span all the others. Only those are kept, on a common mesh."""
    snapshots = subranges[0].snapshots
    space, problem = snapshots.space, snapshots.members.problem
    fitted = [snapshots[place] for subrange in subranges for place in subrange.nodes.values()]
    references = np.concatenate(
        [subrange.references(list(subrange.nodes.values())) for subrange in subranges]
    )
    spans = []
    for field, sizes in enumerate(references.T):
        rows = np.array([each.values[field] for each in fitted]) * np.sqrt(snapshots.cubature.counted[field])
        spans.append(_spanning(rows, sizes, _FOR_COMPRESSION * tolerance))

    kept = space.reduced_basis([[fitted[number].of.ansatz for number in chosen] for chosen, _ in spans])
    shares = np.zeros((len(fitted), len(spans), max(len(chosen) for chosen, _ in spans)))
    for field, (chosen, own) in enumerate(spans):
        shares[:, field, : len(chosen)] = own

    powers = list(dict.fromkeys(index for subrange in subranges for index in subrange.nodes))
    series = np.zeros((len(subranges), len(powers), *shares.shape[1:]))
    by_subrange = np.split(shares, np.cumsum([len(subrange.nodes) for subrange in subranges])[:-1])
    for own, subrange, part in zip(series, subranges, by_subrange, strict=True):
        own[list(map(powers.index, subrange.nodes))] = np.tensordot(
            leja.to_legendre(subrange.indices), part, 1
        )
    low, high = np.array([(subrange.low, subrange.high) for subrange in subranges]).swapaxes(0, 1)
    return Interpolant(space.scheme.name, kept, Blend(low, high, np.array(powers), series), problem.ranges)


def errors_of(
    family: Interpolant, subranges: Sequence[Subrange]
) -> dict[Place, Float[np.ndarray, " fields"]]:
    """At each check, on points of its own, and with the check's own error added."""
    snapshots = subranges[0].snapshots
    cubature = snapshots.draw(np.random.default_rng([snapshots.members.survey.seed, 1]))
    errors = {}
    for subrange in (subrange for subrange in subranges if subrange.checks):
        for place, reference in zip(subrange.checks, subrange.references(subrange.checks), strict=True):
            member, check = family.member(snapshots.members.values(place)), snapshots[place]
            gap = cubature.read(member) - cubature.read(check.of.ansatz)
            errors[place] = (cubature.rms(gap, reference) + check.noise) / reference
    return errors


def _spanning(
    rows: Float[np.ndarray, "members points"], sizes: np.ndarray, tolerance: float
) -> tuple[list[int], Float[np.ndarray, "members chosen"]]:
    """The rows that Gram-Schmidt picks until all are within the tolerance, and all in terms of those."""
    left, chosen, parts = rows / sizes[:, None], [], []  # type: ignore[var-annotated]
    while len(chosen) < len(rows):
        lengths = np.sqrt(np.einsum("mp,mp->m", left, left))
        if lengths.max() <= tolerance:
            break
        chosen.append(int(lengths.argmax()))
        direction = left[chosen[-1]] / lengths.max()
        parts.append(left @ direction)
        left -= np.outer(parts[-1], direction)
        left[chosen[-1]] = 0
    if not chosen:
        return [0], np.zeros((len(rows), 1))
    triangle = np.array(parts)
    return chosen, solve_triangular(triangle[:, chosen], triangle).T * sizes[:, None] / sizes[chosen]
