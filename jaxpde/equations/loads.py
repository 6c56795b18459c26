"""What the engineering problems share: values on named boundaries, and the directions of space."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import At
from jaxpde.validation import check_choice, check_mapping

Function = Callable[[Any, Any], Any]
# The component of a displacement or a velocity along each axis.
COMPONENTS = {"x": "u", "y": "v", "z": "w"}


class Loads:
    """Gathers values into `coefficients`, so that each can be a table, an unknown, or changed later."""

    def __init__(self, domain: Domain, **coefficients: Any) -> None:
        self.coefficients = coefficients
        self.free = [name for name in domain.boundaries if name not in ("t_min", "t_max")]
        self._boundaries = tuple(self.free)

    def scalar(self, name: str, value: Any) -> Function:
        if callable(value):
            return value
        self.coefficients[name] = value
        return lambda at, c: c[name]

    def vector(self, name: str, value: Any, axes: Sequence[str]) -> Function:
        if not callable(value):
            if not hasattr(value, "__len__") or isinstance(value, Mapping) or len(value) != len(axes):
                raise ValueError(f"{name} needs one value for each of {', '.join(axes)}, not {value!r}.")
            parts = [self.scalar(f"{name}_{axis}", own) for axis, own in zip(axes, value, strict=True)]
            return lambda at, c: [part(at, c) for part in parts]
        return value

    def on_edges(self, what: str, given: Mapping[str, Any] | None) -> Iterable[tuple[str, Any]]:
        """The entries of a dict by boundary. Those boundaries are no longer `free`."""
        check_mapping(what, given := {} if given is None else given, '{"x_min": ...}')
        for edge in given:
            check_choice(f"boundary in {what}:", edge, self._boundaries)
        self.free = [edge for edge in self.free if edge not in given]
        return given.items()


def check_apart(**groups: Iterable[str] | None) -> None:
    """Refuse a boundary that is in the first group and in another."""
    (first, fixed), *others = groups.items()
    for name, edges in others:
        if both := [edge for edge in edges or () if edge in (fixed or ())]:
            raise ValueError(f"The boundary {both[0]!r} is in both {first} and {name}. Keep one.")


def checked_axes(domain: Domain) -> str:
    axes = "".join(sorted(domain.coordinates)) if isinstance(domain, Domain) else ""
    if axes not in ("xy", "xyz"):
        raise ValueError(f"The domain must have the coordinates x and y, or x, y and z. It is {domain!r}.")
    return axes


def axes_of(at: At) -> str:
    try:
        at.z  # noqa: B018
    except ValueError:
        return "xy"
    return "xyz"
