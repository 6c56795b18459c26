"""All that a function of `at` and `c` can read. A problem has one, and its solution keeps it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.regions import locate
from jaxpde.physics.at import Names, Read, as_typed
from jaxpde.physics.coefficients import ByRegion, Range, Table, refuse_traced
from jaxpde.physics.fields import IMAGINARY, whole
from jaxpde.physics.terms.lookups import Computed, Grid, Lookup, Regional, Scattered
from jaxpde.physics.terms.sources import FieldSource, Profile, Source
from jaxpde.physics.unknowns import Unknown
from jaxpde.validation import check_choice


@dataclass(frozen=True, eq=False)
class Scope:
    """`lookups` computes each coefficient from leaves: the `known` arrays, the `sought` constants, and
    the unknown fields of `names`. A `ByRegion` has leaves such as "k[chip]". A complex coefficient has a
    lookup for each part. `homes` has the numbers of the regions of each field that does not exist in all."""

    names: Names
    regions: Mapping[str, Domain]
    lookups: Mapping[str, Lookup]
    known: dict[str, np.ndarray]
    sought: tuple[str, ...]
    homes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @cached_property
    def presence(self) -> Bool[np.ndarray, "regions fields"]:
        """Whether each field exists in each region."""
        numbers = range(max(len(self.regions), 1))
        return np.transpose([np.isin(numbers, self.homes.get(name, numbers)) for name in self.names.fields])

    def home_of(self, reads: Iterable[Read]) -> tuple[int, ...] | None:
        """The regions in which all these exist, or None if that is everywhere."""
        homes = [{*self.homes[name]} for name, _ in reads if name in self.homes]
        return tuple(sorted(set.intersection(*homes))) if homes else None

    def check_present(
        self, reads: Iterable[Read], regions: Collection[int], reader: str, remedy: str
    ) -> None:
        names = list(self.regions)
        for name, _ in reads:
            if outside := [number for number in regions if number not in self.homes.get(name, regions)]:
                home = " and ".join(repr(names[number]) for number in self.homes[name])
                raise ValueError(
                    f"{reader} reads {whole(name)!r} in the region {names[outside[0]]!r}, but that field "
                    f"exists only in {home}. {remedy}"
                )

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the leaves that are the same at every point."""
        return {name: array.shape for name, array in self.known.items()} | dict.fromkeys(self.sought, ())

    def shape_of(self, coefficient: str) -> tuple[int, ...]:
        """At one point."""
        lookup = (self.lookups[coefficient].parts or [self.lookups[coefficient]])[0]
        return () if lookup.axes else self.shapes.get(lookup.name, ())

    def varies(self, coefficient: str) -> bool:
        """Whether it is a table or an unknown field, in some region."""
        parts = self.lookups[coefficient].parts or [self.lookups[coefficient]]
        return any(own.axes or own.name in self.names.unknown_fields for own in parts)

    def is_local(self, coefficient: str) -> bool:
        """Whether it differs from place to place."""
        return bool(self.lookups[coefficient].parts) or self.varies(coefficient)

    @property
    def given(self) -> list[str]:
        """The known leaves that hold values, and not the places of a table's."""
        names = (own.name for lookup in self.lookups.values() for own in lookup.parts or [lookup])
        return [name for name in dict.fromkeys(names) if name in self.known]

    def by_coefficient(self, leaves: Mapping[str, Any]) -> dict[str, Any]:
        """Figures for some leaves, arranged as the coefficients were given."""
        arranged = {}
        for name, lookup in self.lookups.items():
            parts = zip(self.regions, lookup.parts, strict=False)
            if own := {region: leaves[part.name] for region, part in parts if part.name in leaves}:
                arranged[name] = own
            elif name in leaves:
                arranged[name] = leaves[name]
        for name in [name for name in arranged if name.endswith(IMAGINARY)]:
            arranged[whole(name)] = _complex(arranged[whole(name)], arranged.pop(name))
        return arranged

    def locate(self, points: np.ndarray) -> np.ndarray | None:
        return locate(self.regions, points) if self.regions else None

    def check_range(self, coefficients: Iterable[str], points: np.ndarray, regions: Any, reader: str) -> None:
        for name in coefficients:
            if (beyond := self.lookups[name].is_beyond(self.known, points, regions)).any():
                ranges = [
                    f" Its {self.names.coordinates[axis]} runs from {knots[0]:g} to {knots[-1]:g}."
                    for axis, knots in self.lookups[name].knots(self.known)
                ]
                if any(isinstance(own, Computed) for own in (self.lookups[name], *self.lookups[name].parts)):
                    raise ValueError(
                        f"{reader} reads the solution {name!r} outside its domain, at "
                        f"{self.names.place(points[beyond][0])}. Solve that one on a domain that covers this."
                    )
                raise ValueError(
                    f"{reader} reads the Table {whole(name)!r} outside its range, at "
                    f"{self.names.place(points[beyond][0])}.{''.join(ranges)} "
                    "Extend the table, or check its units."
                )


def split_up(
    coefficients: Mapping[str, Any], coordinates: tuple[str, ...], regions: Mapping[str, Domain]
) -> tuple[dict[str, Lookup], dict[str, Any]]:
    """Each coefficient's lookup, and the leaves: arrays, `Unknown`s and `Range`s."""
    leaves: dict[str, Any] = {}

    def keep(new: Mapping[str, Any]) -> None:
        if taken := [name for name in new if name in leaves]:
            raise ValueError(
                f"The name {taken[0]!r} is also that of a part of another coefficient. Rename it."
            )
        leaves.update(new)

    def single(name: str, value: Any) -> Lookup:
        if isinstance(value, Table):
            axes = [_index(f"coordinate in the Table {name!r}:", c, coordinates) for c in value._coordinates]
            lookup = Grid(name, tuple(axes)) if value._is_grid else Scattered(name, tuple(axes))
            keep(lookup.leaves(value))
            return lookup
        if isinstance(value, Profile) or hasattr(value, "approximation"):
            keep({name: np.ones(())})
            if isinstance(value, Profile):
                others = {key: own for key, own in coefficients.items() if not _has_profile(own)}
                source: Source = value.source(coordinates, *split_up(others, coordinates, regions))
            else:
                source = FieldSource.of(name, value, coordinates, regions)
            return Computed(name, tuple(range(len(coordinates))), (), source)
        for coordinate in value.of if isinstance(value, Unknown) else ():
            check_choice(f"coordinate in the Unknown {name!r}:", coordinate, coordinates)
        keep({name: value if isinstance(value, Unknown | Range) else _array(name, value)})
        return Lookup(name)

    def regional(name: str, values: Mapping[str, Any], order: tuple[str, ...]) -> Lookup:
        if not order:
            raise ValueError(
                f'Coefficient {name!r} is given by region. Add regions={{"a name": its shape, ...}}.'
            )
        given = {
            order[_index(f"region in {name!r}:", region, order)]: value for region, value in values.items()
        }
        if missing := [region for region in order if region not in given]:
            raise ValueError(f"Coefficient {name!r} has no value in the region {missing[0]!r}. Give it one.")
        made: dict[Any, Lookup] = {}
        keys = [
            id(given[region]) if isinstance(given[region], Unknown | Table) else region for region in order
        ]
        for key, region in zip(keys, order, strict=True):
            made[key] = made.get(key) or single(f"{name}[{region}]", given[region])
        if len({np.shape(value) for value in given.values()}) > 1:
            raise ValueError(f"Coefficient {name!r} must have values of one shape in all regions.")
        return Regional(name, parts=tuple(made[key] for key in keys))

    return {
        name: regional(name, value.values, tuple(regions))
        if isinstance(value, ByRegion)
        else single(name, value)
        for name, value in coefficients.items()
    }, leaves


def _complex(real: Any, imaginary: Any) -> Any:
    """A function, which stands for a table, gives both parts already."""
    if isinstance(real, dict):
        return real | {region: _complex(real[region], own) for region, own in imaginary.items()}
    if callable(real):
        return real
    return real + 1j * imaginary if np.ndim(real) else complex(real, imaginary)


def _has_profile(value: Any) -> bool:
    parts = value.values.values() if isinstance(value, ByRegion) else [value]
    return any(isinstance(own, Profile) for own in parts)


def _index(what: str, keyword: str, names: tuple[str, ...]) -> int:
    check_choice(what, name := as_typed(keyword, names), names)
    return names.index(name)


def _array(name: str, value: Any) -> np.ndarray:
    refuse_traced(value)
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(
            f"Coefficient {name!r} must be a finite number, an array of them, an Unknown, a Range, a "
            f"Table, a Solution or a ByRegion, not {value!r}. Write a formula into the residual itself."
        )
    return array.astype(float)
