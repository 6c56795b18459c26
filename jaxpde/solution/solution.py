"""What a solve returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from jaxpde.geometry import quadrature
from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.pointset import TIME, Columns
from jaxpde.physics.conditions import Residual
from jaxpde.physics.derivatives import Derivative
from jaxpde.physics.fields import IMAGINARY, REAL, joined, parted, whole
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.terms import lookups
from jaxpde.physics.terms.scope import Scope
from jaxpde.solution import carried, functions
from jaxpde.solution.ansatz import Ansatz, Nodes
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.findings import Cause, Finding
from jaxpde.solution.grids import GriddedFields, columns_of
from jaxpde.solution.quantities import Quantity, parts_of
from jaxpde.solution.questions import integrals, peaks, vtk
from jaxpde.solution.sites import On, edges_named, sections
from jaxpde.solution.sites.tiling import skin
from jaxpde.solution.verdict import Report
from jaxpde.training.drafts import replacing
from jaxpde.validation import as_path, check_choice

if TYPE_CHECKING:
    import xarray
    from matplotlib.animation import FuncAnimation
    from matplotlib.figure import Figure

    from jaxpde.training.storage import Stored

_PLOT_POINTS, _FILM_POINTS, _FRAMES = 401, 151, 41

Path = str | os.PathLike[str]
Quantities = Residual | Mapping[str, Residual] | None


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A solved problem: call it at any points, as in `solution(x=xs, t=ts)["u"]`.

    Attributes:
        report: Whether to trust it.
        standard_errors: Of the unknown constants, from the scatter or the stated uncertainty of the
            observations. Those of a `ByRegion` are a dict by region.
        history: The loss and its terms at each step.
    """

    approximation: Approximation
    report: Report
    standard_errors: dict[str, Any]
    history: dict[str, np.ndarray]
    formulation: Formulation | None = None
    # It takes a method, and those are in the rooms above, so the door that solved the problem hands it over.
    adjoint: Callable[..., dict[str, Any]] | None = None

    @classmethod
    def of(
        cls,
        problem: Formulation,
        ansatz: Ansatz,
        report: Report,
        standard_errors: Any = (),
        history: Any = (),
    ) -> "Solution":
        errors = problem.scope.by_coefficient(dict(standard_errors))
        approximation = Approximation(problem.domain, problem.scope, ansatz, problem.interfaces)
        return cls(approximation, report, errors, dict(history), problem)

    @property
    def domain(self) -> Domain:
        return self.approximation.domain

    @property
    def ansatz(self) -> Ansatz:
        return self.approximation.ansatz

    @property
    def scope(self) -> Scope:
        return self.approximation.scope

    @property
    def fields(self) -> tuple[str, ...]:
        """The names that a call returns: the fields, then any unknown fields."""
        return self.ansatz.names.declared + self.ansatz.names.unknown_fields

    @property
    def coefficients(self) -> dict[str, Any]:
        """Every coefficient, given or found. A `ByRegion` is a dict by region.

        A table or an unknown field is a function of its coordinates.
        """
        with jax.enable_x64():
            leaves: dict[str, Any] = {name: float(value) for name, value in self.ansatz.constants().items()}
        leaves |= {name: value if value.ndim else float(value) for name, value in self.scope.known.items()}
        varying = {unknown.name: unknown.of for unknown in self.ansatz.unknowns if unknown.of}
        for name, lookup in self.scope.lookups.items():
            for region, own in enumerate(lookup.parts or [lookup]):
                if of := varying.get(own.name, [self.domain.coordinates[axis] for axis in own.axes]):
                    leaves[own.name] = partial(self._coefficient, name, of, region)
        return self.scope.by_coefficient(leaves)

    def __call__(self, /, **coordinates: ArrayLike) -> dict[str, np.ndarray]:
        """Each field at the points, in 64 bits, and NaN where it does not exist. The arguments broadcast."""
        return self._read(self.approximation.fields, (), coordinates)

    def function(self, /, **coordinates: ArrayLike) -> dict[str, Array]:
        """The same call as pure JAX, for `jit`, `vmap` and `grad`.

        It gives float32, unless JAX's x64 mode is on. Coordinates that are too large for float32, as on a
        map, need that mode for `grad` and `jit`, and otherwise must come as NumPy's float64.
        """
        found = joined(functions.call(self.domain, self._compiled, coordinates))
        return {name: found[name] for name in self.fields}

    def derivative(self, field: str, /, *directions: str, **coordinates: ArrayLike) -> np.ndarray:
        """A derivative at the points: `solution.derivative("u", "x", "x", x=xs, t=ts)`."""
        check_choice("field", field, self.fields)
        for direction in directions:
            check_choice("coordinate", direction, self.domain.coordinates)
        return self._read(self.ansatz.names.parts(field), tuple(sorted(directions)), coordinates)[field]

    def evaluate(self, quantity: Residual, region: str | None = None, /, **coordinates: ArrayLike) -> Any:
        """Any function of `at` and `c` at the points: `evaluate(lambda at, c: -c["k"] * at.T_x, x=xs)`.

        A tuple gives a tuple of arrays. For points on an interface, `region` names the side, and
        points outside that region get NaN.
        """
        if region is not None:
            check_choice("region", region, list(self.scope.regions))
        part = None if region is None else self.scope.regions[region]
        return self._evaluated(quantity, region, coordinates, partial(self.approximation.holds, part=part))

    def integral(
        self, quantity: Residual, /, on: On = None, *, with_error: bool = False, **fixed: ArrayLike
    ) -> Any:
        """The integral of a function of `at` and `c`: `integral(lambda at, c: -c["k"] * at.T_n, on="fins")`.

        `on` names boundaries, interfaces or regions; the default is the whole domain. It runs over every
        coordinate that is not `fixed`, as by `t=0.5`. A list of times gives an array, and a tuple a tuple.
        With `with_error`, it returns the value and its estimated absolute error.
        """
        return integrals.integral(self.approximation, quantity, on, fixed, self.report.error, with_error)

    def sensitivity(self, quantity: Residual, /, on: On = None, **fixed: ArrayLike) -> dict[str, Any]:
        """The derivative of `integral(quantity, on, **fixed)` in every coefficient.

        An array or a table gets an array shaped as its values were, and a `ByRegion` a dict by region.
        For a complex coefficient, a real quantity gives its derivatives in the two parts as one complex
        number, and a complex quantity gives its derivative in the real part.
        A loaded solution has no equation: first call `jp.solve(problem, init=solution)`.
        """
        return self.differentiate(quantity, on, fixed)

    def peak(self, quantity: Residual, /, on: On = None, **fixed: ArrayLike) -> peaks.Peak:
        """The highest value of a function of `at` and `c`, edges included: `value, place = peak(...)`.

        `place` has a number for each coordinate. `on` and `fixed` are as for `integral`. The result's
        `.error` is its estimated absolute error. Where the quantity is unbounded, as a stress is at a
        re-entrant corner, the value is infinite, and `.bounded` is the highest local peak that is not.
        """
        return peaks.peak(self.approximation, quantity, on, fixed, self.report.error)

    def export(
        self,
        path: Path,
        /,
        points: int | None = None,
        quantities: Quantities = None,
        **coordinates: ArrayLike,
    ) -> None:
        """Write the fields, and any `quantities` as for `plot`, to a `.csv`, `.npz` or `.vtu` file.

        Each coordinate has `points` even steps, unless its values are given. A CSV file has a row for
        each grid point in the domain. An `.npz` file has each axis, and each field with NaN outside.
        A `.vtu` file, for ParaView, has cells that follow the edges. Several times make a series of numbered
        files, and a `.pvd` file to open.
        """
        path = as_path(path)
        check_choice("file type", suffix := path.suffix.lower(), (".csv", ".npz", ".vtu", ".pvd"))
        if suffix in (".vtu", ".pvd"):
            return vtk.write(
                self.approximation, path, points, self._real(self._extras(quantities)), coordinates
            )
        grid = self._grid(points, quantities, coordinates)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            (grid.write_npz if suffix == ".npz" else grid.write_csv)(draft)

    def to_xarray(
        self, /, points: int | None = None, quantities: Quantities = None, **coordinates: ArrayLike
    ) -> "xarray.Dataset":
        """What `export` writes on a grid, with NaN outside the domain. One number drops its dimension."""
        import xarray

        grid = self._grid(points, quantities, coordinates)
        variables = {name: (tuple(grid.axes), values) for name, values in grid.fields.items()}
        data = xarray.Dataset(variables, grid.axes, {"converged": int(self.report.converged)})
        return data.squeeze(
            [name for name, given in columns_of(self.domain, coordinates).items() if not given.ndim]
        )

    def plot(
        self, path: Path | None = None, quantities: Quantities = None, /, **fixed: ArrayLike
    ) -> "Figure":
        """Draw each field, and save the figure if given a path.

        `quantities` are drawn in place of the fields: a function of `at` and `c`, or a dict of them by title.
        `fixed` holds coordinates still, as in `t=0.5`. A list, as in `z=[0, 0.5, 1]`, draws those slices.
        A solid with nothing held but the time is drawn by its skin, deformed if its fields are u, v and w.
        """
        from jaxpde.plot import solutions

        given = columns_of(self.domain, fixed)
        is_solid = len(self.ansatz.names.space) == 3 and not self.approximation.ranged
        has_skin = is_solid and (self.approximation.mesh is not None or quadrature.supports(self.domain))
        if has_skin and all(name == TIME and values.size == 1 for name, values in given.items()):
            return self._plot_skin(path, quantities, given)
        held = solutions.held_coordinates(self.domain.bounds, given)
        grid = GriddedFields.of(self.domain, self._named(quantities), _PLOT_POINTS, held)
        return solutions.panels(grid.axes, parted(grid.fields, True), list(held), self.report.converged, path)

    def animate(
        self, path: Path | None = None, quantities: Quantities = None, /, **fixed: ArrayLike
    ) -> "FuncAnimation":
        """What `plot` draws, through time. A path such as "u.gif" saves it, and `t=` lists the frames.

        A mode swings through one period, and if its fields are displacements the body moves with them.
        """
        from jaxpde.plot import solutions
        from jaxpde.solution.questions import swinging

        if any(own.cause is Cause.MODE for own in self.report.findings):
            shown = None if quantities is None else self._at_nodes(quantities)
            held = columns_of(self.domain, fixed)
            return swinging.film(self.approximation, shown, held, self.report.converged, path)

        if TIME not in self.domain.bounds or len(self.domain.bounds) == 1:
            raise ValueError("An animation needs the time t and a coordinate in space. Use plot.")
        given = {TIME: np.linspace(*self.domain.bounds[TIME], _FRAMES)} | columns_of(self.domain, fixed)
        held = solutions.held_coordinates(self.domain.bounds, given)
        grid = GriddedFields.of(self.domain, self._named(quantities), _FILM_POINTS, held)
        return solutions.film(grid.axes, parted(grid.fields, True), list(held), self.report.converged, path)

    def save(self, path: Path) -> None:
        """Write a folder that `jp.load` opens without the problem."""
        from jaxpde.training import storage

        model, arrays = self.ansatz.to_stored()
        description = {
            "model": model,
            "domain": self.domain.describe(),
            "regions": [[name, part.describe()] for name, part in self.scope.regions.items()],
            "interfaces": dict(self.approximation.interfaces),
            "coefficients": [lookup.describe() for lookup in self.scope.lookups.values()],
            "homes": dict(self.scope.homes),
            "report": asdict(self.report),
            "standard_errors": self.standard_errors,
        }
        arrays = {"model": arrays, "known": self.scope.known, "history": self.history}
        if computed := carried.interpolated(self.approximation):
            arrays["computed"] = computed
        storage.write(path, self.ansatz.kind, description, arrays)

    @classmethod
    def from_stored(cls, stored: "Stored", ansatz: Ansatz) -> "Solution":
        description, known = stored.description, stored.arrays.get("known", {})
        plain: list[Any] = [
            ["Lookup", name, [], []] for name in (*known, *(unknown.name for unknown in ansatz.unknowns))
        ]
        scope = Scope(
            ansatz.names,
            {name: from_description(part) for name, part in description.get("regions", ())},
            {entry[1]: lookups.from_description(*entry) for entry in description.get("coefficients", plain)},
            known,
            tuple(unknown.name for unknown in ansatz.unknowns if not unknown.of),
            {name: tuple(home) for name, home in description.get("homes", {}).items()},
        )
        findings = tuple(map(Finding.from_stored, description["report"].get("findings", ())))
        report = Report(**description["report"] | {"findings": findings})
        domain, interfaces = from_description(description["domain"]), description.get("interfaces", {})
        return cls(
            carried.restored(
                Approximation(domain, scope, ansatz, interfaces), stored.arrays.get("computed", {})
            ),
            report,
            description["standard_errors"],
            stored.arrays.get("history", {}),
        )

    def __repr__(self) -> str:
        return f"Solution({', '.join(self.fields)} on {self.domain!r}, converged={self.report.converged})"

    def __getstate__(self) -> dict[str, Any]:
        """A formulation holds traced programs, which pickle cannot."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)} | {"formulation": None}

    @cached_property
    def _compiled(self) -> Callable[[dict[str, Array]], dict[str, Array]]:
        """Kept here, so that the compiled code is freed with the solution."""
        return jax.jit(self._traced)

    def _traced(self, columns: dict[str, Array]) -> dict[str, Array]:
        return functions.evaluate(self.approximation, self.ansatz.traced, columns)

    def differentiate(
        self, quantity: Residual, on: On, fixed: Mapping[str, ArrayLike], is_solved: bool = True
    ) -> dict[str, Any]:
        if self.formulation is None or self.adjoint is None:
            raise ValueError(
                "A sensitivity needs the equation, which a saved solution does not hold. Solve again from "
                "this one, which is quick: jp.solve(problem, init=solution).sensitivity(...)."
            )
        traced = self.approximation.quantity(quantity, edges_named(self.approximation, on))
        if traced.formula.is_complex != (True,):
            return self.adjoint(self, quantity, on, fixed, is_solved)
        parts = (self.adjoint(self, own, on, fixed, is_solved) for own in parts_of(quantity))
        return jax.tree.map(lambda real, imaginary: real.real + 1j * imaginary.real, *parts)

    def _read(self, parts: Sequence[str], along: Derivative, coordinates: Mapping[str, ArrayLike]) -> Columns:
        reads = tuple((name, along) for name in parts)
        values = self.approximation.at(partial(self.approximation.values, reads), len(reads), coordinates)
        return joined(dict(zip(parts, values, strict=True)))

    def _real(self, titled: Mapping[str, Residual]) -> dict[str, Quantity]:
        """Traced, with each part of a complex one under a title of its own."""
        found = {}
        for title, function in titled.items():
            if any((traced := self.approximation.quantity(function)).formula.is_complex):
                found[title + REAL], found[title + IMAGINARY] = map(
                    self.approximation.quantity, parts_of(function)
                )
            else:
                found[title] = traced
        return found

    def _plot_skin(self, path: Path | None, quantities: Quantities, given: Columns) -> "Figure":
        from jaxpde.plot import solids

        last = {TIME: self.domain.bounds[TIME][1]} if TIME in self.domain.bounds else {}
        _, (held,) = sections(self.domain, last | given)
        nodes, faces = skin(self.approximation, held)
        values = self.approximation.fields_at(nodes)
        shown = own = parted(joined(dict(zip(self.approximation.fields, values.T, strict=True))), True)
        if quantities is not None:
            shown = self._at_nodes(quantities)(self.ansatz, nodes)
        points = dict(zip(self.domain.coordinates, nodes.points.T, strict=True))
        points = {name: points[name] for name in sorted(self.ansatz.names.space)}
        moves = [own[name] for name in "uvw"] if ({*own}, {*points}) == ({*"uvw"}, {*"xyz"}) else None
        return solids.skins(points, faces, shown, moves, held, self.report.converged, path)

    def _at_nodes(self, quantities: Residual | Mapping[str, Residual]) -> Callable[[Ansatz, Nodes], Columns]:
        traced = self._real(_titled(quantities))
        return lambda ansatz, nodes: _numbered(
            {title: tuple(own.of(ansatz).at(nodes).T) for title, own in traced.items()}
        )

    def _extras(self, quantities: Quantities) -> dict[str, Residual]:
        """Quantities to write beside the fields. No title may pass for a spreadsheet's formula."""
        titled = {} if quantities is None else _titled(quantities)
        for title in titled:
            if whole(title) in (*self.fields, *self.domain.coordinates) or not (
                title[:1].isalnum() and title.isprintable()
            ):
                raise ValueError(
                    f"A quantity's title must begin with a letter, stand on one line, and differ from the "
                    f"fields and coordinates. Rename {title!r}."
                )
        return titled

    def _grid(
        self, points: int | None, quantities: Quantities, given: Mapping[str, ArrayLike]
    ) -> GriddedFields:
        extras = self._named(self._extras(quantities))
        return GriddedFields.of(self.domain, lambda **at: self(**at) | extras(**at), points, given)

    def _named(self, quantities: Quantities) -> Callable[..., Columns]:
        """A function like the solution's own call, for these quantities."""
        if quantities is None:
            return self
        titled = _titled(quantities)

        return lambda **at: _numbered({name: self.evaluate(own, **at) for name, own in titled.items()})

    def _coefficient(
        self, name: str, of: Sequence[str], region: int, /, **coordinates: ArrayLike
    ) -> np.ndarray:
        unused = {c: low for c, (low, _) in self.domain.bounds.items() if c not in of}
        side = [*self.scope.regions, None][region] if self.scope.regions else None
        # An unknown field means nothing outside the domain. Other coefficients hold wherever they are given.
        is_field = (
            not unused
            and (self.scope.lookups[name].parts or [self.scope.lookups[name]])[region].name in self.fields
        )
        holds = None if is_field else lambda points: np.ones(len(points), bool)
        return self._evaluated(lambda at, c: c[name], side, unused | coordinates, holds)

    def _evaluated(
        self, quantity: Residual, region: str | None, coordinates: Mapping[str, Any], holds: Any
    ) -> Any:
        traced, regions = self.approximation.quantity(quantity), list(self.scope.regions)

        def on_side(points: np.ndarray) -> np.ndarray:
            if region is None and traced.home:
                sides = self.approximation.sides(points, traced.home)
                found = np.full((len(points), traced.formula.size), np.nan)
                found[sides >= 0] = traced(points[sides >= 0], None, sides[sides >= 0])
                return found
            return traced(
                points, None, None if region is None else np.full(len(points), regions.index(region))
            )

        values = traced.formula.joined(
            self.approximation.at(on_side, traced.formula.size, coordinates, holds)
        )
        return tuple(values) if len(values) > 1 else values[0]


def _numbered(values: Mapping[str, Any]) -> Columns:
    """Each part of a tuple under a title of its own."""
    found: Columns = {}
    for name, own in values.items():
        parts = own if isinstance(own, tuple) else (own,)
        found |= {f"{name}[{i}]" if len(parts) > 1 else name: part for i, part in enumerate(parts)}
    return found


def _titled(quantities: Residual | Mapping[str, Residual]) -> dict[str, Residual]:
    if isinstance(quantities, Mapping):
        return {str(title): function for title, function in quantities.items()}
    name = getattr(quantities, "__name__", "")
    return {name.replace("_", " ") if name.isidentifier() else "quantity": quantities}
