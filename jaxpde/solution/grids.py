"""A solution on a grid, for files and figures."""

import csv
import math
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import Columns
from jaxpde.physics.at import as_typed
from jaxpde.physics.coefficients import is_traced
from jaxpde.physics.fields import parted
from jaxpde.training.machine import check_fits
from jaxpde.validation import check_choice, check_count

_POINTS = {1: 201, 2: 101, 3: 41}
_MOST_POINTS = 10**8


@dataclass(frozen=True)
class GriddedFields:
    """`fields` has one axis for each of the `axes`, and NaN where a point is not `inside` the domain."""

    axes: Columns
    inside: np.ndarray
    fields: Columns

    @classmethod
    def of(
        cls,
        domain: Domain,
        evaluate: Callable[..., Columns],
        points: int | None,
        given: Mapping[str, ArrayLike],
    ) -> "GriddedFields":
        """Each coordinate has `points` even steps, unless its values are `given`."""
        chosen = {name: values.ravel() for name, values in columns_of(domain, given).items()}
        free = len(domain.bounds) - len(chosen)
        points = _POINTS.get(free, 21) if points is None else points
        check_count("points", points, minimum=2)
        count, remedy = (
            int(points) ** free * math.prod(map(len, chosen.values())),
            "Ask for fewer points, or for one part at a time.",
        )
        check_fits(f"A grid of {count:,} points", 16 * count * (len(domain.bounds) + 1), remedy)
        if count > _MOST_POINTS:
            raise ValueError(f"A grid has at most {_MOST_POINTS:,} points, not {count:,}. {remedy}")
        axes = {
            name: chosen[name] if name in chosen else np.linspace(*ends, points)
            for name, ends in domain.bounds.items()
        }
        mesh = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
        inside, fields = domain.contains(mesh), {}
        if not inside.any():
            raise ValueError(f"No point with {dict(given)} lies in the domain {domain!r}.")
        for name, values in evaluate(**{name: column[inside] for name, column in mesh.items()}).items():
            fields[name] = np.full(inside.shape, np.nan * (1 + 1j if np.iscomplexobj(values) else 1))
            fields[name][inside] = values
        return cls(axes, inside, fields)

    def write_npz(self, path: Path) -> None:
        # np.savez takes names as keywords, and so has none left for a field called "file".
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, values in (self.axes | self.fields).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)

    def write_csv(self, path: Path) -> None:
        places = [
            axis[index] for axis, index in zip(self.axes.values(), np.nonzero(self.inside), strict=True)
        ]
        fields = parted(self.fields)
        with open(path, "w", newline="", encoding="utf-8") as table:
            writer = csv.writer(table)
            writer.writerow([*self.axes, *fields])  # each begins as an identifier, so none is a formula
            writer.writerows(np.column_stack([*places, *(f[self.inside] for f in fields.values())]).tolist())


def columns_of(domain: Domain, given: Mapping[str, ArrayLike]) -> Columns:
    """Keywords as the domain's coordinates, with arrays of numbers."""
    named = {as_typed(name, domain.coordinates): values for name, values in given.items()}
    for name in named:
        check_choice("coordinate", name, domain.coordinates)
    return {name: numbers(name, values) for name, values in named.items()}


def numbers(name: str, given: ArrayLike) -> np.ndarray:
    if is_traced(given):
        raise ValueError(
            f"{name} is traced by jax.grad, jit or vmap, and this call computes in NumPy. "
            "Use solution.function, which is pure JAX."
        )
    with suppress(ValueError, TypeError):
        if given is not None and not np.iscomplexobj(given):
            return np.asarray(given, float)
    raise ValueError(f"{name} must be real numbers, not {given!r}.")
