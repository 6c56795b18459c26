"""How a fit went, and what it found in the data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    """How training went. The errors are mean relative l2 errors of the same validation rollouts.

    They are taken after scaling, so compare them with each other; `Model.evaluate` has physical units.
    The steps are those of the last stage. `plain_error` is the plain backbone's, if that was trained first.

    Attributes:
        method: What forecasts: the "network", or an "equation" or "stencil" that was found in the data.
        network_error, equation_error: The validation error of each, if it was fitted.
        equation: That equation's terms, for each channel. "(own)" marks what is fitted to each history.
        periodic: Whether each axis of space was taken to wrap round.
        conserved: What the data conserves and forecasts keep, such as "mean of u" or "sign of u".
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
