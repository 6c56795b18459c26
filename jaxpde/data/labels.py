"""What a file says about its values: names, units and coordinates."""

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.data.axes import AXES, SPACE

if TYPE_CHECKING:
    import xarray as xr

_KEPT_ATTRIBUTES = ("units", "long_name", "standard_name", "calendar", "axis", "positive")


@dataclass(frozen=True)
class Quantity:
    """A variable, whose `components` are its channels. `order` is that of its dimensions in the file."""

    name: str
    components: Mapping[str, int]
    attributes: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()


@dataclass(frozen=True)
class Labels:
    """`dimensions` has a name for each letter but c. `coordinates` lie along space and components."""

    dimensions: Mapping[str, str]
    quantities: tuple[Quantity, ...]
    coordinates: Mapping[str, "xr.Variable"] = field(default_factory=dict)
    times: np.ndarray | None = None
    time_attributes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> "Labels":
        letters = "nt" + SPACE[: len(shape) - 3]
        return cls(dict(zip(letters, letters, strict=True)), (Quantity("u", {"c": shape[-1]}),))

    @property
    def space(self) -> list[str]:
        return [self.dimensions[letter] for letter in SPACE if letter in self.dimensions]

    def at(self, frames: slice) -> "Labels":
        return self if self.times is None else replace(self, times=self.times[frames])

    def along(self, dimension: str) -> np.ndarray | None:
        return self.coordinates[dimension].values if dimension in self.coordinates else None

    def channels(self) -> dict[str, str]:
        """Each channel's name, as in t2m or t[level=500], and its units."""

        def marks(name: str, size: int) -> list[str]:
            values = self.along(name)
            return list(map(str, range(size))) if values is None else [f"{name}={v}" for v in values]

        named = {}
        for one in self.quantities:
            for place in itertools.product(*(marks(*c) for c in one.components.items() if c[1] > 1)):
                name = f"{one.name}[{', '.join(place)}]" if place else one.name
                named[name] = one.attributes.get("units", "")
        return named

    def dataset(self, values: np.ndarray, parameters: Mapping[str, np.ndarray]) -> "xr.Dataset":
        import xarray as xr

        names, coordinates = self.dimensions, dict[str, Any](self.coordinates)
        leading = [names[letter] for letter in AXES if letter in names]
        if self.times is not None:
            coordinates[names["t"]] = (names["t"], self.times, self.time_attributes)
        if "n" in names:
            coordinates |= {name: (names["n"], column) for name, column in parameters.items()}
        elif len(values) == 1:
            values = values[0]
        else:
            leading.insert(0, "n")

        variables, first = {}, 0
        for one in self.quantities:
            sizes = tuple(one.components.values())
            end = first + int(np.prod(sizes))
            own = values[..., first:end].reshape(*values.shape[:-1], *sizes)
            variable = xr.Variable([*leading, *one.components], own, one.attributes)
            name = one.name.replace("/", "_")  # which NetCDF reserves
            name = f"{name}_values" if name in {*leading, *one.components, *coordinates} else name
            added = [dimension for dimension in leading if dimension not in one.order]
            variables[name], first = variable.transpose(*added, *one.order, ..., missing_dims="ignore"), end
        return xr.Dataset(variables, coordinates)


def kept(attributes: Mapping[Hashable, Any]) -> dict[str, str]:
    """The attributes that still hold for a forecast."""
    return {name: str(attributes[name]) for name in _KEPT_ATTRIBUTES if name in attributes}
