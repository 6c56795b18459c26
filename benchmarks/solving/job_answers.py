"""The true answers to the gallery's jobs, and the simulated files that two of them read.

Run it to make both again. The bracket, the plate and the cylinder need the extra `wake`, for NGSolve.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from benchmarks.solving.references import SAMPLES, Line
from benchmarks.solving.scoring import Sample

EXAMPLES, NUMBERS = Path(__file__).parents[2] / "examples", SAMPLES / "jobs.json"
CONDUCTIVITIES = {"plaster": 0.48, "foam": 0.035}


def heat_sink(fine: bool) -> dict[str, float]:
    """scikit-fem on half of the section, in millimetres, graded to every corner."""
    import skfem
    from skfem.helpers import dot, grad

    from benchmarks.drivers.skfem_race import quadrilaterals, solved

    def is_air(p: np.ndarray) -> np.ndarray:
        return (p[1] < 0) & (p[0] > 5) | (p[1] > 4) & (abs((p[0] + 4) % 8 - 4) > 1)

    order, layers = (4, 5) if fine else (3, 4)
    x, y = _graded([0, 1, 5, 7, 9, 15, 17, 20], layers), _graded([-2, 0, 4, 14, 24], layers)
    mesh = skfem.MeshQuad.init_tensor(x, y).remove_elements(is_air)
    basis = quadrilaterals(mesh, order)
    in_chip = np.asarray(basis.global_coordinates())[1] < 0
    facets = mesh.facets_satisfying(lambda p: p[0] > 0, boundaries_only=True)
    # The default tolerance is below rounding on the smallest elements.
    basis.mapping.invF = partial(basis.mapping.invF, newton_tol=1e-9)
    edge = skfem.FacetBasis(mesh, basis.elem, basis.mapping, facets=facets, intorder=2 * order)
    k, film, source = np.where(in_chip, 1.5, 300), 50e-3, 10.0
    matrix = skfem.BilinearForm(lambda u, v, w: k * dot(grad(u), grad(v))).assemble(basis)
    matrix += skfem.BilinearForm(lambda u, v, w: film * u * v).assemble(edge)
    load = skfem.LinearForm(lambda v, w: source * in_chip * v).assemble(basis)
    rise = solved(matrix, load, basis.zeros(), np.array([], int))
    on_fins = np.asarray(edge.global_coordinates())[1] > 4 + 1e-12
    # The peak lies on the axis, and so on the left side of an element.
    axis = np.array([np.zeros(2001), np.linspace(0, 1, 2001)])
    left = mesh.elements_satisfying(lambda p: (p[0] < x[1]) & (p[1] < 0))
    sides = [
        skfem.Basis(mesh, basis.elem, elements=left, quadrature=(s, axis[1])) for s in (axis, axis[::-1])
    ]
    return {
        "peak rise": max(side.interpolate(rise).max() for side in sides),
        "heat flow": 2 * film * np.sum(on_fins * edge.interpolate(rise) * edge.dx),
    }


def drum(fine: bool) -> dict[str, float]:
    """The eigenvalue at which a sum of the corner's Bessel modes can vanish on the rest of the rim too."""
    orders = 2 / 3 * np.arange(1, 80 if fine else 60, 2)
    along = (np.arange(60) + 0.5) / 60
    rim = np.r_[1 + 1j * along, 1j + 2 * along - 1]  # half of it, since the mode is symmetric
    points = np.r_[rim, rim * np.random.default_rng(0).random(len(rim))]

    def misfit(eigenvalue: float) -> float:
        modes = special.jv(orders, eigenvalue**0.5 * np.c_[abs(points)]) * np.sin(
            np.c_[np.angle(points)] * orders
        )
        return linalg.svdvals(linalg.qr(modes, mode="economic")[0][: len(rim)])[-1]

    return {"eigenvalue": optimize.golden(misfit, brack=(9, 9.6, 10), tol=1e-13)}


def plate_with_hole(fine: bool) -> dict[str, float]:
    from netgen import occ

    plate = occ.Rectangle(100, 50).Face() - occ.Circle((0, 0), 10).Face()
    plate.edges.Min(occ.X).name, plate.edges.Min(occ.Y).name = "left", "bottom"
    plate.edges.Max(occ.X).name, plate.edges.Nearest((7, 7, 0)).maxh = "load", 2
    mesh, _, stress = _plane_stress(
        plate, 8 if fine else 6, (100e6, 0), dirichletx="left", dirichlety="bottom"
    )
    return {"peak stress": _highest(mesh, stress, 0, 10, np.linspace(1e-8, np.pi / 2 - 1e-8, 201))}


def bracket(fine: bool) -> dict[str, float]:
    """From the dimensions in bracket.geo, and not from the mesh."""
    from netgen import occ

    outline = (
        occ.MoveTo(0, 0).LineTo(80, 0).LineTo(80, 20, "load").LineTo(28, 20).Direction(-1, 0).Arc(8, -90)
    )
    shape = outline.LineTo(20, 60).LineTo(0, 60, "clamp").Close().Face() - occ.Circle((60, 10), 4).Face()
    shape.edges.Nearest((22, 22, 0)).maxh = 1
    for x, y in (0, 60), (20, 60), (80, 0), (80, 20):
        shape.vertices.Nearest((x, y, 0)).maxh = 0.01 if fine else 0.04
    mesh, displacement, stress = _plane_stress(shape, 6 if fine else 5, (0, -5e6), dirichlet="clamp")
    return {
        "sag": -1e-3 * displacement(mesh(80, 10))[1],
        "peak stress": _highest(mesh, stress, 28 + 28j, 8, np.linspace(np.pi, 1.5 * np.pi, 2001)),
    }


def cylinder(fine: bool) -> dict[str, float]:
    import ngsolve as ng
    from netgen import occ

    from benchmarks.pinnacle.elements import steady_flow

    channel, disk = occ.Rectangle(2.2, 0.41).Face(), occ.Circle((0.2, 0.2), 0.05).Face()
    channel.edges.name, disk.edges.name, disk.edges.maxh = "walls", "walls", 0.008
    channel.edges.Min(occ.X).name, channel.edges.Max(occ.X).name = "inlet", "open"
    mesh, order = (
        ng.Mesh(occ.OCCGeometry(channel - disk, dim=2).GenerateMesh(maxh=0.15, grading=0.4)),
        6 if fine else 5,
    )
    mesh.Curve(order)
    velocity, pressure = steady_flow(mesh, order, 1e-3, "inlet", 1.2 * ng.y * (0.41 - ng.y) / 0.41**2)
    normal, near = (
        ng.CF((0.2 - ng.x, 0.2 - ng.y)) / 0.05,
        ng.IfPos(0.01 - (ng.x - 0.2) ** 2 - (ng.y - 0.2) ** 2, 1, 0),
    )
    pull = pressure * normal - 1e-3 * ng.BoundaryFromVolumeCF(ng.Grad(velocity)) * normal
    return {"drag": 500 * ng.Integrate(near * pull[0], mesh, ng.BND, order=2 * order)}


def power_log() -> pd.DataFrame:
    """A thermostat that switches every hour or so, on a supply that wanders."""
    random, minutes = np.random.default_rng(0), np.arange(1000)
    on = np.searchsorted(np.cumsum(random.integers(20, 90, 50)), minutes) % 2 == 0
    power = on * (300 + 40 * np.sin(minutes / 130) + 6 * random.normal(size=1000)) * (minutes > 0)
    return pd.DataFrame({"time (s)": 60 * minutes, "power (W/m2)": np.abs(power.round(1))})


def wall_rise(fine: bool = True) -> Sample:
    """Spectral elements in x. Each of their modes is integrated exactly under the logged power."""
    line = Line(0.2 * np.r_[0, np.geomspace(2e-3, 1, 10)], 10 if fine else 7)
    stiffness = 1.4 * line.stiffness().toarray()
    stiffness[-1, -1] += 10
    rates, modes = linalg.eigh(stiffness, np.diag(2300 * 880 * line.mass()))
    rows, power = pd.read_csv(EXAMPLES / "logged_wall.csv").to_numpy().T
    t, states = np.linspace(0, rows[-1], 12 * 999 + 1), [0 * rates]
    power, z = np.interp(t, rows, power), rates * t[1]
    level, ramp = -np.expm1(-z), 1 + np.expm1(-z) / z
    for before, change in zip(power, np.diff(power), strict=False):
        states.append((1 - level) * states[-1] + modes[0] / rates * (level * before + ramp * change))
    unit, weights = np.polynomial.legendre.leggauss(24)
    x = np.r_[0, 0.1 * (unit + 1)]
    rise = line.at(x) @ modes @ np.transpose(states)
    return Sample({"x": x[:, None], "t": t}, {"T": rise}, np.r_[0, weights][:, None])


def logged_wall(fine: bool) -> dict[str, float]:
    surface = wall_rise(fine).values["T"][0]
    before, top, after = surface[surface.argmax() - 1 :][:3]
    return {"peak rise": top + (after - before) ** 2 / (8 * (2 * top - before - after))}


def probes(seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Readings whose noise is 1% of their rise, and the matrix from the two 1 / k to the true rises."""
    thick, thin, r = np.linspace(0, 0.045, 8), np.linspace(0, 0.028, 8), np.linspace(0.011, 0.048, 8)
    resistances = [
        100 * np.c_[np.maximum(0.04 - thick, 0), 0.05 - np.maximum(thick, 0.04)],
        60 * np.c_[0.03 - np.maximum(thin, 0.02), np.maximum(0.02 - thin, 0)],
        400 * 0.01 * np.log(np.c_[np.maximum(0.04 / r, 1), 0.05 / np.maximum(r, 0.04)]),
    ]
    matrix, place = np.vstack(resistances), np.r_[thick, thin, r * np.exp(2j * np.arange(8))]
    rise = matrix @ [1 / k for k in CONDUCTIVITIES.values()]
    read = 293.15 + rise * (1 + 0.01 * np.random.default_rng(seed).normal(size=len(rise)))
    columns = {"x": place.real, "y": place.imag, "T": read, "error": 0.01 * rise}
    return pd.DataFrame({"rig": np.repeat(["thick", "thin", "pipe"], 8), **columns}), matrix


def best_fit(readings: pd.DataFrame, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The conductivities and their standard errors by exact least squares, which is linear in 1 / k."""
    weighted = matrix / readings[["error"]].to_numpy()
    inverse = np.linalg.lstsq(weighted, (readings["T"] - 293.15) / readings["error"])[0]
    return 1 / inverse, np.sqrt(np.diag(np.linalg.inv(weighted.T @ weighted))) / inverse**2


def _graded(knots: list[float], layers: int) -> np.ndarray:
    near = 0.25 ** np.arange(layers, 0, -1)
    return np.append(np.c_[knots[:-1]] + np.outer(np.diff(knots), np.r_[0, near, 1 - near[::-1]]), knots[-1])


def _plane_stress(face: Any, order: int, load: tuple[float, float], **held: str) -> tuple[Any, Any, Any]:
    """The mesh, the displacement and the von Mises stress of a steel sheet."""
    import ngsolve as ng
    from netgen import occ

    def stress(u: Any) -> Any:
        return 210e9 / 1.3 * (ng.Sym(ng.Grad(u)) + 0.3 / 0.7 * ng.Trace(ng.Grad(u)) * ng.Id(2))

    mesh = ng.Mesh(occ.OCCGeometry(face, dim=2).GenerateMesh(maxh=8, grading=0.5))
    mesh.Curve(order)
    space = ng.VectorH1(mesh, order=order, **held)
    (u, v), displacement = space.TnT(), ng.GridFunction(space)
    matrix = ng.BilinearForm(ng.InnerProduct(stress(u), ng.Grad(v)) * ng.dx).Assemble().mat
    force = ng.LinearForm(ng.CF(load) * v * ng.ds("load")).Assemble().vec
    displacement.vec.data = matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky") * force
    s = stress(displacement)
    return mesh, displacement, ng.sqrt(s[0, 0] ** 2 + s[1, 1] ** 2 - s[0, 0] * s[1, 1] + 3 * s[0, 1] ** 2)


def _highest(mesh: Any, field: Any, center: complex, radius: float, angles: np.ndarray) -> float:
    arc = center + radius * (1 + 1e-8) * np.exp(1j * angles)
    return field(mesh(arc.real.copy(), arc.imag.copy())).max()


MAKERS: list[Callable[[bool], dict[str, float]]] = [
    heat_sink,
    plate_with_hole,
    logged_wall,
    bracket,
    drum,
    cylinder,
]


def store(make: Callable[[bool], dict[str, float]]) -> None:
    coarse, fine = ({name: float(value) for name, value in make(level).items()} for level in (False, True))
    found = {
        name: {"value": value, "own error": abs(coarse[name] / value - 1)} for name, value in fine.items()
    }
    stored = json.loads(NUMBERS.read_text(encoding="utf-8")) if NUMBERS.exists() else {}
    NUMBERS.write_text(json.dumps(stored | {make.__name__: found}, indent=1) + "\n", encoding="utf-8")
    print(make.__name__, found, flush=True)


def simulate_files() -> None:
    power_log().to_csv(EXAMPLES / "logged_wall.csv", index=False)
    probes(seed=100)[0].to_csv(EXAMPLES / "two_conductivities.csv", index=False, float_format="%.7g")


if __name__ == "__main__":
    simulate_files()
    for make in MAKERS:
        store(make)
