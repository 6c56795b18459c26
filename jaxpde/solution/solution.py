"""What `solve` returns."""

import csv
import math
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpde.physics.at import Read
from jaxpde.physics.domain import Domain
from jaxpde.physics.problem import Problem
from jaxpde.physics.shapes import from_description
from jaxpde.solution.ansatz import Ansatz
from jaxpde.solution.verdict import Report
from jaxpde.training.drafts import replacing
from jaxpde.training.machine import check_fits
from jaxpde.validation import as_path, check_choice, check_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxpde.training.storage import Stored

KIND = "pinn.solution"
_GRID_POINTS = {1: 201, 2: 101, 3: 41}
_PLOT_POINTS = 401
_MARGIN = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A solved problem: call it at any points, as in `solution(x=xs, t=ts)["u"]`.

    Attributes:
        report: Whether to trust it.
        standard_errors: Of the unknown constants, from the scatter of the observations.
        history: The loss and its terms at each step.
    """

    domain: Domain
    report: Report
    standard_errors: dict[str, float]
    history: dict[str, np.ndarray]
    _ansatz: Ansatz
    _known: dict[str, np.ndarray]

    @classmethod
    def _of(
        cls, problem: Problem, ansatz: Ansatz, report: Report, standard_errors: Any = (), history: Any = ()
    ) -> "Solution":
        return cls(problem.domain, report, dict(standard_errors), dict(history), ansatz, problem._known)

    @property
    def fields(self) -> tuple[str, ...]:
        """The names that a call returns: the fields, then any unknown fields."""
        return self._ansatz.names.fields + self._ansatz.names.unknown_fields

    @property
    def coefficients(self) -> dict[str, Any]:
        """Every coefficient, given or found. An unknown field is a function of its coordinates."""
        with jax.enable_x64():
            found = {name: float(value) for name, value in self._ansatz.constants().items()}
        given = {name: value if value.ndim else float(value) for name, value in self._known.items()}
        varying = {s.name: partial(self._unknown_field, s.name, s.of) for s in self._ansatz.unknowns if s.of}
        return given | found | varying

    def __call__(self, /, **coordinates: ArrayLike) -> dict[str, np.ndarray]:
        """Each field at the points, in float64. The arguments broadcast against each other."""
        values = self._evaluate(tuple((name, ()) for name in self.fields), coordinates)
        return dict(zip(self.fields, values, strict=True))

    def derivative(self, field: str, /, *directions: str, **coordinates: ArrayLike) -> np.ndarray:
        """A derivative at the points: `solution.derivative("u", "x", "x", x=xs, t=ts)`."""
        check_choice("field", field, self.fields)
        for direction in directions:
            check_choice("coordinate", direction, self.domain.coordinates)
        return self._evaluate(((field, tuple(sorted(directions))),), coordinates)[0]

    def export(
        self, path: str | os.PathLike[str], /, points: int | None = None, **coordinates: ArrayLike
    ) -> None:
        """Write the solution on a grid to a `.csv` or `.npz` file.

        Each coordinate has `points` even steps, unless its values are given. A CSV file has a row for
        each grid point in the domain. An `.npz` file has each axis, and each field with NaN outside.
        """
        path = as_path(path)
        check_choice("file type", path.suffix.lower(), (".csv", ".npz"))
        axes, mesh, fields = self._on_grid(points, coordinates)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".npz":
            with replacing(path) as draft, open(draft, "wb") as archive:
                np.savez_compressed(archive, **axes, **fields)  # type: ignore[arg-type]
            return
        inside = ~np.isnan(fields[self.fields[0]])
        with replacing(path) as draft, open(draft, "w", newline="", encoding="utf-8") as table:
            writer = csv.writer(table)
            writer.writerow([*mesh, *fields])  # identifiers all, so none is a spreadsheet formula
            writer.writerows(np.column_stack([c[inside] for c in (mesh | fields).values()]).tolist())

    def plot(self, path: str | os.PathLike[str] | None = None, /, **fixed: float) -> "Figure":
        """Draw each field, and save the figure if given a path. `fixed` holds coordinates still: `t=0.5`."""
        from jaxpde.plot.solutions import held_coordinates, panels

        held = held_coordinates(self.domain.bounds, fixed)
        axes, _, fields = self._on_grid(_PLOT_POINTS, held)
        return panels(axes, fields, held, "" if self.report.converged else "Not converged", path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `jp.load` opens without the problem."""
        from jaxpde.training import storage

        model, arrays = self._ansatz.to_stored()
        description = {
            "model": model,
            "domain": self.domain.describe(),
            "report": asdict(self.report),
            "standard_errors": self.standard_errors,
        }
        storage.write(
            path,
            self._ansatz.kind,
            description,
            {"model": arrays, "known": self._known, "history": self.history},
        )

    @classmethod
    def _from_stored(cls, stored: "Stored", ansatz: Ansatz) -> "Solution":
        description, arrays = stored.description, stored.arrays
        return cls(
            from_description(description["domain"]),
            Report(**description["report"]),
            description["standard_errors"],
            arrays.get("history", {}),
            ansatz,
            arrays.get("known", {}),
        )

    def __repr__(self) -> str:
        return f"Solution({', '.join(self.fields)} on {self.domain!r}, converged={self.report.converged})"

    def _on_grid(
        self, points: int | None, given: Mapping[str, ArrayLike]
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The axes, their mesh, and the fields on it with NaN outside the domain."""
        for name in given:
            check_choice("coordinate", name, self.domain.coordinates)
        points = _GRID_POINTS.get(len(self.domain.bounds) - len(given), 21) if points is None else points
        check_count("points", points, minimum=2)
        axes = {
            name: _numbers(name, given[name]).ravel() if name in given else np.linspace(*ends, points)
            for name, ends in self.domain.bounds.items()
        }
        count = math.prod(map(len, axes.values()))
        needed = 16 * count * (len(axes) + len(self.fields))
        check_fits(f"A grid of {count:,} points", needed, "Ask for fewer points, or for one part at a time.")
        mesh = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
        inside = self.domain.contains(mesh)
        if not inside.any():
            raise ValueError(f"No point with {dict(given)} lies in the domain {self.domain!r}.")
        return axes, mesh, {name: np.where(inside, value, np.nan) for name, value in self(**mesh).items()}

    def _unknown_field(self, name: str, of: tuple[str, ...], /, **coordinates: ArrayLike) -> np.ndarray:
        unused = {c: low for c, (low, _) in self.domain.bounds.items() if c not in of}
        return self._evaluate(((name, ()),), {**unused, **coordinates})[0]

    def _evaluate(self, reads: tuple[Read, ...], coordinates: Mapping[str, ArrayLike]) -> list[np.ndarray]:
        names = self.domain.coordinates
        for name in coordinates:
            check_choice("coordinate", name, names)
        if missing := [name for name in names if name not in coordinates]:
            raise ValueError(f"The solution needs every coordinate, and {missing[0]!r} is missing.")
        columns = [_numbers(name, coordinates[name]) for name in names]
        self._warn_if_beyond(columns)
        try:
            columns = list(np.broadcast_arrays(*columns))
        except ValueError:
            shapes = ", ".join(f"{name} {column.shape}" for name, column in zip(names, columns, strict=True))
            raise ValueError(
                f"The shapes {shapes} do not broadcast. For a grid, pass {names[0]}[:, None]."
            ) from None
        count = columns[0].size
        needed = 8 * count * (len(names) + 2 * len(reads))
        check_fits(f"Evaluating {count:,} points", needed, "Ask for one part at a time.")
        points, values = np.stack(columns, axis=-1), np.zeros((0, len(reads)))
        if points.size:
            values = self._ansatz.values(reads, points.reshape(-1, len(names)))
        return [column.reshape(points.shape[:-1]) for column in values.T]

    def _warn_if_beyond(self, columns: list[np.ndarray]) -> None:
        for axis, (name, (low, high)) in enumerate(self.domain.bounds.items()):
            beyond = np.abs(columns[axis] - (low + high) / 2) > (0.5 + _MARGIN) * (high - low)
            if name not in self._ansatz.periodic and beyond.any():
                warnings.warn(
                    f"{name} = {columns[axis][beyond][0]:.6g} lies beyond the domain's {low:.6g} to "
                    f"{high:.6g}, where the values mean nothing. Solve on a larger domain.",
                    stacklevel=4,
                )


def _numbers(name: str, given: ArrayLike) -> np.ndarray:
    with suppress(ValueError, TypeError):
        if given is not None and not np.iscomplexobj(given):
            return np.asarray(given, float)
    raise ValueError(f"{name} must be real numbers, not {given!r}.")
