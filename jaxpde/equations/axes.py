"""The directions of space: x, y and z, or the r and z of a body of revolution, or a cylinder's r."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import At

# The component of a displacement or a velocity along each axis.
COMPONENTS = {"x": "u", "y": "v", "z": "w", "r": "u"}
# A radius below this share of the largest is zero, as mesh files round it.
_ON_THE_AXIS = 1e-9
_SAMPLES = 512


def checked_axes(domain: Domain, *allowed: str) -> str:
    axes = sorted(domain.coordinates) if isinstance(domain, Domain) else []
    if axes not in map(list, allowed):
        options = "; or ".join(", ".join(own) for own in allowed)
        raise ValueError(f"The domain must have the coordinates {options}. It is {domain!r}.")
    return "".join(axes)


def axes_of(at: At) -> str:
    if is_radial(at):
        return "rz" if _has(at, "z") else "r"
    return "xyz" if _has(at, "z") else "xy"


def is_radial(at: At) -> bool:
    return _has(at, "r")


def weighted(at: At, value: Any) -> Any:
    """Times r, where there is one: a ring's volume and its area both grow as the radius does."""
    return at.r * value if is_radial(at) else value


def on_the_axis(domain: Domain, boundaries: Sequence[str]) -> dict[str, float]:
    """The share of each boundary that lies on r = 0. A domain that cannot be revolved is refused."""
    if "r" not in domain.coordinates:
        return {}
    if other := [name for name in domain.coordinates if name not in ("r", "z", "t")]:
        raise ValueError(
            f"The coordinate r is the distance from the axis z, so it cannot stand beside {other[0]!r}. "
            "Use r and z for a body of revolution, r alone for a cylinder, or x and y for a plane."
        )
    column, zero = domain.coordinates.index("r"), _ON_THE_AXIS * domain.bounds["r"][1]
    radii = {name: domain.sample_boundary(name, _SAMPLES)[0][:, column] for name in boundaries}
    if (least := min(own.min() for own in radii.values())) < -abs(zero):
        raise ValueError(
            f"The coordinate r is the distance from the axis, and the domain reaches r = {least:.3g}. "
            "Give only the half with r >= 0."
        )
    return {name: float(np.mean(own <= zero)) for name, own in radii.items()}


def _has(at: At, coordinate: str) -> bool:
    try:
        getattr(at, coordinate)
    except ValueError:
        return False
    return True
