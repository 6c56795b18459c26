"""What a file says about its values: names, units and coordinates."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpde.data.axes import AXES, OF_EACH_RUN, POINT, SPACE
from jaxpde.data.clouds import Cloud
from jaxpde.data.times import once_if_alike
from jaxpde.validation import check_choice

if TYPE_CHECKING:
    import xarray as xr

_KEPT_ATTRIBUTES = (
    "units",
    "long_name",
    "standard_name",
    "calendar",
    "axis",
    "positive",
    "modulo",
    "periodic",
)


@dataclass(frozen=True)
class VariableLabel:
    """A variable, whose `components` are its channels. `order` is that of its dimensions in the file."""

    name: str
    components: Mapping[str, int]
    attributes: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()


@dataclass(frozen=True)
class Labels:
    """`dimensions` has a name for each letter but c. `coordinates` lie along space and components.

    `times` has a row for each trajectory only if theirs differ. `attributes` are the file's global ones.
    `periodic` holds what the file says of its space dimensions.
    With a `cloud` there is one of those, which counts the points.
    """

    dimensions: Mapping[str, str]
    quantities: tuple[VariableLabel, ...]
    coordinates: Mapping[str, "xr.Variable"] = field(default_factory=dict)
    times: np.ndarray | None = None
    time_attributes: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    periodic: Mapping[str, bool] = field(default_factory=dict)
    cloud: Cloud | None = None

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> "Labels":
        letters = "nt" + SPACE[: len(shape) - 3]
        return cls(dict(zip(letters, letters, strict=True)), (VariableLabel("u", {"c": shape[-1]}),))

    @classmethod
    def named(cls, shape: tuple[int, ...], channels: Any) -> "Labels":
        names = [channels] if isinstance(channels, str) else list(channels)
        if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
            raise ValueError(f"channels={channels!r} must be a list of names, each given once.")
        if len(names) != shape[-1]:
            raise ValueError(
                f"channels has {len(names)} names, and the array has {shape[-1]} channels. "
                'Give one name for each, and name their axis in axes, as in "n t x c".'
            )
        return replace(cls.plain(shape), quantities=tuple(VariableLabel(str(name), {}) for name in names))

    def on(self, cloud: Cloud) -> "Labels":
        return replace(self, dimensions={"n": "n", "t": "t", "x": POINT}, cloud=cloud)

    def without(self, channels: Sequence[str]) -> "Labels":
        """A variable that loses only some of its components becomes one variable for each of the others."""
        for name in channels:
            check_choice("channel", name, self.channels())
        kept: list[VariableLabel] = []
        for one in self.quantities:
            own = list(replace(self, quantities=(one,)).channels())
            left = [name for name in own if name not in channels]
            order = tuple(name for name in one.order if name not in one.components)
            kept += (
                [one] if left == own else [VariableLabel(name, {}, one.attributes, order) for name in left]
            )
        return replace(self, quantities=tuple(kept))

    @property
    def time_units(self) -> str:
        return self.time_attributes.get("units", "")

    @property
    def space(self) -> list[str]:
        return [self.dimensions[letter] for letter in SPACE if letter in self.dimensions]

    def at(self, frames: slice, runs: Any = slice(None)) -> "Labels":
        if self.times is None:
            return self
        chosen = self.times[frames] if self.times.ndim == 1 else once_if_alike(self.times[runs][:, frames])
        return replace(self, times=chosen)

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

        names, coordinates = dict(self.dimensions), dict[str, Any](self.coordinates)
        for name, column in self.cloud.columns.items() if self.cloud else ():
            coordinates.setdefault(name, (names["x"], column))
        if len(values) > 1:
            names.setdefault("n", "n")
        leading = [names[letter] for letter in AXES if letter in names]
        if self.times is not None and self.times.ndim == 1:
            coordinates[names["t"]] = (names["t"], self.times, self.time_attributes)
        elif self.times is not None:
            coordinates[OF_EACH_RUN.format(names["t"])] = (leading[:2], self.times, self.time_attributes)
        taken = {
            *leading[-len(self.space) - 1 :],
            *coordinates,
            *(c for one in self.quantities for c in one.components),
        }
        for name, column in parameters.items():
            name = f"{name}_parameter" if name in taken else name
            inner = [f"{name}_{axis}" for axis in range(1, column.ndim)]
            coordinates[name] = ([names["n"], *inner], column) if "n" in names else (inner, column[0])
        values = values if "n" in names else values[0]

        variables, first = {}, 0
        for one in self.quantities:
            sizes = tuple(one.components.values())
            end = first + int(np.prod(sizes))
            own = values[..., first:end].reshape(*values.shape[:-1], *sizes)
            variable = xr.Variable([*leading, *one.components], own, one.attributes)
            name = f"{one.name}_values" if one.name in {*leading, *taken, *coordinates} else one.name
            added = [dimension for dimension in leading if dimension not in one.order]
            variables[name], first = variable.transpose(*added, *one.order, ..., missing_dims="ignore"), end
        return xr.Dataset(variables, coordinates, self.attributes)


def kept(attributes: Mapping[Hashable, Any]) -> dict[str, str]:
    """The attributes that still hold for a forecast."""
    return {name: str(attributes[name]) for name in _KEPT_ATTRIBUTES if name in attributes}
