"""Starting from an earlier solution, whichever method made it."""

import numpy as np

from jaxpde.patches.ansatz import Patchwork
from jaxpde.patches.rows.member import Member
from jaxpde.patches.strategies.starts import Guess
from jaxpde.solution import Solution


def warmed(member: Member, init: Solution | None) -> tuple[Member, Guess | None]:
    """The member with the unknowns that `init` has found, and the fields to start from."""
    if init is None:
        return member, None
    plan, ansatz, unknowns = member.plan, init.ansatz, member.unknowns
    points = plan.from_problem(plan.problem.domain.sample(2048, method="uniform"))

    def values(names: tuple[str, ...], points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Beyond its own domain it is held at the nearest value, and where it has none it is zero."""
        same = list(getattr(ansatz, "regions", ())) == list(plan.regions) and len(plan.regions) > 1
        within = np.clip(plan.to_problem(points), *np.transpose(list(init.domain.bounds.values())))
        return np.nan_to_num(
            ansatz.values([(name, ()) for name in names], within, None, regions if same else None).T
        )

    vector = member.vector.copy()
    for form in set(unknowns.forms) & set(ansatz.unknowns):
        if form.of:
            table = unknowns.table(form.name, (0,) * plan.dimension, points)
            found = values((form.name,), points, plan.locate(points))[0]
            vector[unknowns.places[form.name]] = np.linalg.lstsq(table.T, found, rcond=1e-8)[0]
        else:
            value = float(ansatz.constants()[form.name])
            vector[unknowns.places[form.name]] = np.log(value) if form.positive else value
    is_alike = (
        isinstance(ansatz, Patchwork)
        and ansatz.sought.axes == plan.axes
        and np.isfinite(ansatz.mosaic.coefficients).all()
    )
    mosaic = ansatz.mosaic if is_alike and isinstance(ansatz, Patchwork) else None
    return member.with_vector(vector), Guess(
        lambda at, regions: values(plan.names.fields, at, regions), mosaic
    )
