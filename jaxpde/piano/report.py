"""How a fit went, and what it found in the data."""

import math
from dataclasses import dataclass, field
from typing import SupportsFloat


@dataclass(frozen=True)
class Report:
    """How training went. The errors are mean relative l2 errors of the same validation rollouts.

    They are taken after scaling, so compare them with each other; `Model.evaluate` has physical units.
    The steps are those of the last stage. `plain_error` is the plain backbone's, if that was trained first.

    Attributes:
        method: What forecasts: the "network", an "equation", a "stencil" or a "linear" map.
        backbone: That of the network, if a network forecasts.
        network_error, equation_error: The validation error of the network, and of the best of the others.
        equation: The terms or parts of any but a network. "(own)" marks what is fitted to each history.
        periodic: Whether each axis of space was taken to wrap round.
        conserved: What the data conserves and forecasts keep, such as "mean of u" or "sign of u".
        candidates: The errors that chose the method, beside persistence's and climatology's. They are of the
            longest held-out rollouts, from slightly disturbed histories. None is for one that grew.
    """

    parameters: int
    steps: int
    best_step: int
    validation_error: float
    persistence_error: float
    plain_error: float | None = None
    method: str = "network"
    network_error: float | None = None
    equation_error: float | None = None
    equation: tuple[str, ...] = ()
    periodic: tuple[bool, ...] = ()
    conserved: tuple[str, ...] = ()
    candidates: dict[str, float | None] = field(default_factory=dict)
    backbone: str = ""

    def __str__(self) -> str:
        lines = [
            f"Method: {self.method}" + f" ({self.backbone})" * bool(self.backbone),
            *(f"  {line}" for line in self.equation),
        ]
        lines += ["Errors of the longest held-out rollouts:"] * bool(self.candidates)
        for name, error in self.candidates.items():
            lines.append(f"  {name:<12} {'grew beyond the data' if error is None else format(error, '.3g')}")
        return "\n".join(
            lines if self.candidates else [*lines, f"Validation error: {self.validation_error:.3g}"]
        )


def finite(error: SupportsFloat) -> float | None:
    return float(error) if math.isfinite(error) else None
