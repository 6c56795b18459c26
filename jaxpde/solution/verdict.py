"""The report on a solve, whichever method made it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxpde.physics.fields import whole
from jaxpde.physics.terms import EQUATION, OBSERVATIONS
from jaxpde.solution.findings import Finding, reason


@dataclass(frozen=True)
class Report:
    """The verdict on a fit.

    `error` has the estimated L2 error of each field relative to its variation, where there is an estimate.
    `findings` has the facts of `reason`, each with a `cause`, a `field`, a `place` and `figures`.
    `residuals` has each term's mean absolute residual on fresh points, relative to the size of the
    parts that should cancel in it, so it has no units. For observations it is the relative misfit.
    """

    converged: bool
    reason: str
    residuals: dict[str, float]
    steps: int
    seconds: float
    method: str = "network"
    error: dict[str, float] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        """Both parts of a complex field are measured against the whole, so the larger bounds its error."""
        error: dict[str, float] = {}
        for part, own in self.error.items():
            error[whole(part)] = float(np.maximum(own, error.get(whole(part), own)))
        object.__setattr__(self, "error", error)

    def __str__(self) -> str:
        """Residuals show only for want of an error, since at a corner they stay large in a good fit."""
        figures = {f"error of {name}": value for name, value in self.error.items()}
        for name, value in self.residuals.items():
            if name == OBSERVATIONS:
                figures["misfit of the readings"] = value
            elif not self.error:
                figures[f"residual of {'the equation' if name == EQUATION else repr(name)}"] = value
        verdict = "Converged" if self.converged else "NOT converged"
        lines = [f"{verdict} after {self.steps} steps in {self.seconds:.0f} s. {self.reason}"]
        return "\n".join(lines + [f"  {name}: {value:.1e}" for name, value in figures.items()])


def with_findings(report: Report, *findings: Finding, **changes: Any) -> Report:
    """The report with these findings in place of its own, and so with their sentences as its reason."""
    return replace(report, reason=reason(findings), findings=findings, **changes)
