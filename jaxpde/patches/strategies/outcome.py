"""What a strategy has found so far."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from jaxpde.patches.basis.mosaic import Mosaic
from jaxpde.patches.rows.member import Member


@dataclass(frozen=True)
class Outcome:
    """`errors` are relative, and `remarks` are sentences for the report."""

    mosaic: Mosaic
    member: Member
    errors: Float[np.ndarray, " fields"]
    standard_errors: dict[str, float] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    @classmethod
    def blank(cls, member: Member, since: float | None = None) -> "Outcome":
        """NaN everywhere, or from a time on."""
        plan, regions = member.plan, len(member.plan.parts)
        low = np.tile(plan.low if since is None else [*plan.low[:-1], since], (regions, 1))
        nothing = np.full((regions, 1, plan.fields), np.nan)
        mosaic = Mosaic(low, np.tile(plan.high, (regions, 1)), np.arange(regions), nothing, 0)
        return cls(mosaic, member, np.full(plan.fields, np.inf))

    @property
    def worst(self) -> float:
        return float(self.errors.max())
