"""From the subranges and their members to one function, and the error of that function itself."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular

from jaxpde.family.ansatz import Interpolant
from jaxpde.family.growth import Growth
from jaxpde.family.members import Place
from jaxpde.family.sweep import FrequencySweep

# The share of the tolerance that may be lost by keeping only some members.
_FOR_COMPRESSION = 0.04


def assemble(growth: Growth | FrequencySweep) -> Interpolant:
    """For each field, a few members span all the others. Only those are kept, on a common mesh."""
    snapshots, space, problem = growth.snapshots, growth.members.space, growth.members.problem
    fitted, values, references = zip(*growth.fitted(), strict=True)
    spans = []
    for field, sizes in enumerate(np.transpose(references)):
        rows = np.array([own[field] for own in values]) * np.sqrt(snapshots.cubature.counted[field])
        spans.append(_spanning(rows, sizes, _FOR_COMPRESSION * growth.goal))

    kept = space.reduced_basis([[fitted[number] for number in chosen] for chosen, _ in spans])
    shares = np.zeros((len(fitted), len(spans), max(len(chosen) for chosen, _ in spans)))
    for field, (chosen, own) in enumerate(spans):
        shares[:, field, : len(chosen)] = own
    return Interpolant(space.scheme.name, kept, growth.blend(shares), problem.ranges)


def errors_of(
    family: Interpolant, growth: Growth | FrequencySweep
) -> dict[Place, Float[np.ndarray, " fields"]]:
    """At each check, on points of its own, and with the check's own error added."""
    snapshots, subranges = growth.snapshots, growth.subranges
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
