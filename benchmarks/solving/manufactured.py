"""Problems drawn at random: an equation, a shape, conditions and units, round a solution chosen first."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.polynomial import Polynomial

import jaxpde as jp
from benchmarks.solving.scoring import Case, Exact

# d("u", "xx") is a derivative, and p["x"] a coordinate. Both are free of units.
Derivatives = Callable[..., Any]


@dataclass(frozen=True)
class Ridge:
    """A sine, a front or a bell that varies along one direction, and so has derivatives in closed form."""

    profile: str
    height: float
    slopes: Mapping[str, float]
    phase: float

    def __call__(self, point: Mapping[str, Any], directions: str, library: Any) -> Any:
        s = self.phase + sum(slope * point[name] for name, slope in self.slopes.items())
        factor = self.height * np.prod([self.slopes[name] for name in directions])
        if self.profile == "sine":
            return factor * library.sin(s + len(directions) * np.pi / 2)
        same = Polynomial([0, 1])
        series = same if self.profile == "front" else same**0
        for _ in directions:
            series = (
                series.deriv() * (1 - same**2) if self.profile == "front" else series.deriv() - same * series
            )
        if self.profile == "front":
            return factor * library.polyval(series.coef[::-1], library.tanh(s))
        return factor * library.polyval(series.coef[::-1], s) * library.exp(-(s**2) / 2)


@dataclass(frozen=True)
class Units:
    """A coordinate is its origin plus its scale times a pure number, and a field likewise."""

    origins: Mapping[str, float]
    scales: Mapping[str, float]

    def pure(self, name: str, value: Any) -> Any:
        return (value - self.origins[name]) / self.scales[name]

    def real(self, name: str, value: Any) -> Any:
        return self.origins[name] + self.scales[name] * np.asarray(value)


def laplacian(d: Derivatives, p: Mapping, field: str = "u") -> Any:
    return sum(d(field, 2 * name) for name in p if name != "t")


def transport(d, p, a):
    conduction = (1.5 + jnp.sin(3 * a * p["x"])) * laplacian(d, p)
    return (8 * a * d("u", "x") + a * d("u") - conduction,)


def semilinear(d, p, a):
    return (5 * a * d("u") ** 3 - laplacian(d, p),)


def quasilinear(d, p, a):
    steepness = sum(d("u", name) ** 2 for name in p)
    return ((1 + a * d("u") ** 2) * laplacian(d, p) + 2 * a * d("u") * steepness,)


def anisotropic(d, p, a):
    return (d("u", "xx") + 1.2 * a * d("u", "xy") + a * d("u", "yy"),)


def helmholtz(d, p, a):
    return (laplacian(d, p) + 60 * a * d("u"),)


def elastic(d, p, a):
    return (
        laplacian(d, p) + 4 * a * (d("u", "xx") + d("v", "xy")),
        laplacian(d, p, "v") + 4 * a * (d("u", "xy") + d("v", "yy")),
    )


def bending(d, p, a):
    return (sum(d("u", 2 * first + 2 * second) for first in p for second in p) + 10 * a * d("u"),)


def heat(d, p, a):
    return (d("u", "t") - 0.5 * a * laplacian(d, p),)


def burgers(d, p, a):
    return (d("u", "t") + d("u") * d("u", "x") - 0.1 * a * d("u", "xx"),)


def wave(d, p, a):
    return (d("u", "tt") - 2 * a * laplacian(d, p),)


def reacting(d, p, a):
    return (
        d("u", "t") - 0.1 * a * laplacian(d, p) + d("u") ** 3 - d("u") + d("v"),
        d("v", "t") - a * laplacian(d, p, "v") - d("u") + d("v"),
    )


def dispersive(d, p, a):
    return (d("u", "t") + d("u") * d("u", "x") + 0.01 * a * d("u", "xxx") + 1e-3 * d("u", "xxxx"),)


# The equation, its coordinates, and its edges: any mix of three kinds, or the one named.
KINDS = [
    (transport, "x", "mixed"),
    (transport, "xy", "mixed"),
    (semilinear, "xy", "mixed"),
    (heat, "xt", "mixed"),
    (quasilinear, "xy", "fixed"),
    (elastic, "xy", "fixed"),
    (burgers, "xt", "periodic"),
    (bending, "x", "clamped"),
    (helmholtz, "xy", "fixed"),
    (wave, "xt", "mixed"),
    (transport, "xyz", "mixed"),
    (anisotropic, "xy", "fixed"),
    (reacting, "xt", "mixed"),
    (bending, "xy", "clamped"),
    (heat, "xyt", "mixed"),
    (semilinear, "xy", "periodic"),
    (quasilinear, "x", "mixed"),
    (dispersive, "xt", "periodic"),
    (burgers, "xt", "fixed"),
    (semilinear, "xyz", "fixed"),
]


def drawn(seed: int, index: int) -> Case:
    """Successive indices go round `KINDS`; all else is drawn."""
    random = np.random.default_rng([seed, index])
    equation, coordinates, edges = KINDS[index % len(KINDS)]
    fields, strength = "uv" if equation in (elastic, reacting) else "u", random.uniform(0.2, 1)
    units = _units(random, coordinates, fields)
    shape, domain = _domain(random, coordinates, units, edges == "periodic")
    ridges = {field: _ridges(random, coordinates, edges == "periodic") for field in fields}

    def views(at: Any) -> tuple[Derivatives, Derivatives, dict]:
        point = {name: units.pure(name, getattr(at, name)) for name in coordinates}

        def found(field: str, directions: str = "") -> Any:
            stretch = np.prod([units.scales[name] for name in directions]) / units.scales[field]
            return stretch * at.d(field, *directions) if directions else units.pure(field, at.d(field))

        def true(field: str, directions: str = "") -> Any:
            return sum(ridge(point, directions, jnp) for ridge in ridges[field])

        return found, true, point

    def residual(at, c):
        found, true, point = views(at)
        both = zip(equation(found, point, strength), equation(true, point, strength), strict=True)
        return tuple(units.scales["equation"] * (left - right) for left, right in both)

    def matching(on: str, *rows: tuple[float, float]) -> jp.Condition:
        """Each row weighs the value and the outward slope."""

        def condition(at, c):
            found, true, _ = views(at)

            def mixed(field: str, of_value: float, of_slope: float) -> Any:
                row = of_value * (found(field) - true(field)) if of_value else 0.0
                if of_slope and on == "t_min":
                    return row + found(field, "t") - true(field, "t")
                if of_slope:
                    slope = sum(at.normal(name) * true(field, name) for name in coordinates.rstrip("t"))
                    return row + of_slope * (found(field, "n") - slope)
                return row

            return tuple(mixed(field, *row) for field in fields for row in rows)

        return jp.Condition(on, condition)

    def answer(**points: np.ndarray) -> dict[str, np.ndarray]:
        point = {name: units.pure(name, column) for name, column in points.items()}
        return {f: units.real(f, sum(ridge(point, "", np) for ridge in ridges[f])) for f in fields}

    value, slope, robin = (1, 0), (0, 1), (random.uniform(0.5, 5), 1)
    conditions: dict[str, Any] = {"seam": jp.Periodic("x")} if edges == "periodic" else {}
    skipped = ("t_min", "t_max", *(("x_min", "x_max") if edges == "periodic" else ()))
    for number, name in enumerate(name for name in domain.boundaries if name not in skipped):
        any_kind = [value, robin, slope][random.integers(3 if number else 2)]  # the first fixes the level
        conditions[name] = matching(
            name, *{"mixed": [any_kind], "clamped": [value, slope]}.get(edges, [value])
        )
    if "t" in coordinates:
        conditions["start"] = matching("t_min", *([value, slope] if equation is wave else [value]))
    costly = len(coordinates) > 2 or equation in (bending, dispersive)
    tolerance = 10.0 ** -int(random.integers(3, 7 if costly else 10))
    title = f"{equation.__name__} in {', '.join(coordinates)}; {shape}, {edges}"
    problem = jp.Problem(domain, tuple(fields), residual, conditions=conditions)
    return Case(title, problem, tolerance, Exact(domain, answer, count=2**13))


def _units(random: np.random.Generator, coordinates: str, fields: str) -> Units:
    length, time, size, equation = 10 ** random.uniform([-4, -3, -6, -6], [3, 5, 6, 9])
    scales = {name: time if name == "t" else length for name in coordinates} | dict.fromkeys(fields, size)
    origins = {name: scale * random.choice([0, random.uniform(-20, 20)]) for name, scale in scales.items()}
    return Units(origins, scales | {"n": length, "equation": equation})


def _ridges(random: np.random.Generator, coordinates: str, periodic: bool) -> list[Ridge]:
    ridges, steepest = [], {1: 25, 2: 7, 3: 2.5}[len(coordinates)]
    for profile in ["sine"] * 3 if periodic else ["sine", "front", "bell"]:
        direction = random.normal(size=len(coordinates))
        direction *= steepest * random.uniform(0.3, 1) / np.linalg.norm(direction)
        slopes = dict(zip(coordinates, direction, strict=True))
        if periodic:
            slopes["x"] = 2 * np.pi * random.integers(1, 4)
        phase = -sum(slope * random.uniform(0.2, 0.8) for slope in slopes.values())
        ridges.append(Ridge(profile, random.choice([-1, 1]) * random.uniform(0.2, 0.6), slopes, phase))
    return ridges


def _domain(random: np.random.Generator, coordinates: str, units: Units, box_only: bool) -> tuple[str, Any]:
    """A shape about the size of the unit box, and its name."""
    space = coordinates.rstrip("t")

    def box(names: str, high: float = 1) -> Any:
        return jp.Box(**{name: tuple(units.real(name, [0, high])) for name in names})

    def ball(center: Any, radius: float, name: str) -> Any:
        place = {name: units.real(name, at) for name, at in zip(space, center, strict=False)}
        return jp.Disk(center=place, radius=radius * units.scales["x"], name=name)

    def hole() -> Any:
        return ball(random.uniform(0.42, 0.58, 3), random.uniform(0.08, 0.25), "hole")

    def star() -> Any:
        count = random.integers(3, 9)
        turns = (np.arange(count) + random.uniform(0, 0.4, count)) / count + random.uniform()
        corners = 0.5 + 0.5j + random.uniform(0.3, 0.7, count) * np.exp(2j * np.pi * turns)
        return jp.Polygon({"x": units.real("x", corners.real), "y": units.real("y", corners.imag)})

    shapes = {
        "box": lambda: box(space),
        "ball": lambda: ball([0.5] * 3, 0.55, "rim"),
        "box with a hole": lambda: box(space) - hole(),
        "ring": lambda: ball([0.5] * 3, 0.55, "rim") - hole(),
        "polygon": star,
        "box joined to a disk": lambda: box(space, 0.7) | ball(random.uniform(0.6, 0.75, 2), 0.3, "rim"),
    }
    name = list(shapes)[random.integers(1 if box_only else {1: 1, 2: 6, 3: 3}[len(space)])]
    return name, shapes[name]() * box("t") if "t" in coordinates else shapes[name]()
