"""NGSolve in the race of `benchmarks.elements.race`, as an expert would use it.

Its meshes are graded towards what is hard, and unknowns within cells are condensed. Each function meshes and
solves at one order and fineness with one of its `SOLVERS`, and returns the fields as a function of points.
"""

from collections.abc import Callable
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import occ
from netgen.meshing import MeshingParameters
from ngsolve.meshes import MakeStructured2DMesh, MakeStructured3DMesh

from benchmarks.elements import courses
from benchmarks.elements.parts import kelvin
from benchmarks.solving.courses import PLACE, bell

ORDERS = {2: (10, 8, 6, 5, 4, 3), 3: (5, 6, 4, 3, 7)}
SOLVERS = {2: ("sparsecholesky",), 3: ("bddc", "sparsecholesky")}


def source(order: int, fineness: float, solver: str) -> Callable:
    def graded(share: float, middle: float) -> float:
        low, high = np.arcsinh((np.array([0, 1]) - middle) / 0.06)
        return middle + 0.06 * np.sinh(low + share * (high - low))

    count = round(3 * fineness)
    mesh = MakeStructured2DMesh(
        nx=count, ny=count, mapping=lambda x, y: (graded(x, PLACE.real), graded(y, PLACE.imag))
    )
    space = ng.H1(mesh, order=order, dirichlet=".*")
    load = bell(ng.x, ng.y, ng) * space.TestFunction() * ng.dx(bonus_intorder=2)
    return _solved(space, _laplace, solver, load=load)


def corner(order: int, fineness: float, solver: str) -> Callable:
    shape = (
        occ.MoveTo(0, 0).LineTo(1, 0).LineTo(1, 1).LineTo(-1, 1).LineTo(-1, -1).LineTo(0, -1).Close().Face()
    )
    shape.vertices.Nearest((0, 0, 0)).hpref = 1
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=2).GenerateMesh(maxh=1.5 / fineness))
    mesh.RefineHP(round(3 + 2 * fineness), factor=0.2)
    angle = ng.atan2(-ng.x - ng.y, ng.y - ng.x) + 3 * np.pi / 4
    given = (ng.x**2 + ng.y**2) ** (1 / 3) * ng.sin(2 * angle / 3)
    return _solved(ng.H1(mesh, order=order, dirichlet=".*"), _laplace, solver, given)


def kovasznay(order: int, fineness: float, solver: str) -> Callable:
    """Taylor-Hood elements on a grid, and Newton's method from Stokes' flow."""
    count, rate = max(round(1.5 * fineness), 1), 20 - np.hypot(20, 2 * np.pi)
    mesh = MakeStructured2DMesh(nx=count, ny=count + 1, mapping=lambda x, y: (1.5 * x - 0.5, y - 0.5))
    decay, angle = ng.exp(rate * ng.x), 2 * np.pi * ng.y
    given = ng.CF((1 - decay * ng.cos(angle), rate / (2 * np.pi) * decay * ng.sin(angle)))
    velocities = ng.VectorH1(mesh, order=order, dirichletx="left|top|bottom", dirichlety=".*")
    space = velocities * ng.H1(mesh, order=order - 1)
    ((u, p), (v, q)), flow = space.TnT(), ng.GridFunction(space)
    wind, pull = ng.GridFunction(velocities), given[0].Diff(ng.x) / 40 - (1 - decay**2) / 2
    stokes = ng.InnerProduct(ng.Grad(u), ng.Grad(v)) / 40 - ng.div(v) * p - ng.div(u) * q
    form = ng.BilinearForm(
        (stokes + (ng.Grad(u) * wind + ng.Grad(wind) * u) * v).Compile() * ng.dx, condense=True
    )
    load = ng.LinearForm((ng.Grad(wind) * wind) * v * ng.dx + pull * v[0] * ng.ds("right"))
    flow.components[0].Set(given, definedon=mesh.Boundaries(".*"))
    edge = flow.vec.FV().NumPy() * ~np.array(space.FreeDofs())
    for _ in range(12):
        flow.vec.FV().NumPy()[:] = edge
        inverse = form.Assemble().mat.Inverse(space.FreeDofs(True), "umfpack")
        _condensed(form, load.Assemble().vec, flow, inverse)
        change = ng.Norm(wind.vec - flow.components[0].vec) / ng.Norm(flow.components[0].vec)
        wind.vec.data = flow.components[0].vec
        if change < 1e-3:  # the next would be its square
            break
    return _reader(mesh, ng.CF(tuple(flow.components)), "uvp")


def heat(order: int, fineness: float, solver: str) -> Callable:
    given = courses.potential(ng.x, ng.y, ng.z, ng.sqrt)
    return _solved(ng.H1(_cube(fineness), order=order, dirichlet=".*"), _laplace, solver, given)


def force(order: int, fineness: float, solver: str) -> Callable:
    given = ng.CF(tuple(kelvin(ng.x, ng.y, ng.z, ng.sqrt).values()))
    return _solved(ng.VectorH1(_cube(fineness), order=order, dirichlet=".*"), _elastic, solver, given)


def sphere(order: int, fineness: float, solver: str) -> Callable:
    mesh = ng.Mesh(octant(fineness))
    mesh.Curve(order)
    space = ng.VectorH1(mesh, order=order, dirichletx="x", dirichlety="y", dirichletz="z")
    load = -courses.PRESSURE * ng.specialcf.normal(3) * space.TestFunction() * ng.ds("bore")
    return _solved(space, _elastic, solver, load=load)


def octant(fineness: float) -> Any:
    """Netgen's mesh of an eighth of the hollow sphere, finer at the bore."""
    # Turned so that no pole or seam is in the octant, where it would spoil the curved cells.
    ball, bore = (
        occ.Sphere((0, 0, 0), own).Rotate(occ.Axis((0, 0, 0), (1, 1, 0)), 90) for own in (1, courses.BORE)
    )
    box = occ.Box((0, 0, 0), (2, 2, 2))
    bore.faces.name, bore.faces.maxh = "bore", 0.3 / fineness
    for name, axis in zip("xyz", (occ.X, occ.Y, occ.Z), strict=True):
        box.faces.Min(axis).name = name
    options = MeshingParameters(
        maxh=0.6 / fineness, grading=min(1 / fineness, 0.8), curvaturesafety=0.5, segmentsperedge=0.3
    )
    return occ.OCCGeometry(ball * box - bore).GenerateMesh(options)


def cube_axes(fineness: float) -> list[np.ndarray]:
    """A grid's lines, which crowd towards the point beside the cube."""
    ends = [np.arcsinh((np.array([0, 1]) - middle) / 0.25) for middle in (-0.25, 0.4, 0.3)]
    lines = [
        np.sinh(np.linspace(low, high, max(round((high - low) * fineness), 1) + 1)) for low, high in ends
    ]
    return [(own - own[0]) / np.ptp(own) for own in lines]


def _cube(fineness: float) -> Any:
    axes = cube_axes(fineness)

    def mapping(*shares: float) -> tuple:
        return tuple(axis[round(own * (len(axis) - 1))] for axis, own in zip(axes, shares, strict=True))

    return MakeStructured3DMesh(True, *(len(axis) - 1 for axis in axes), mapping=mapping)


def _laplace(u: Any, v: Any) -> Any:
    return ng.grad(u) * ng.grad(v)


def _elastic(u: Any, v: Any) -> Any:
    strain = ng.Sym(ng.Grad(u))
    stress = 2 * courses.SHEAR * strain + courses.LAME * ng.Trace(strain) * ng.Id(3)
    return ng.InnerProduct(stress, ng.Grad(v)).Compile()


def _solved(space: Any, integrand: Callable, solver: str, given: Any = None, load: Any = None) -> Callable:
    form = ng.BilinearForm(integrand(*space.TnT()) * ng.dx, symmetric=True, condense=True)
    field, loads = ng.GridFunction(space), ng.LinearForm(space) if load is None else ng.LinearForm(load)
    if given is not None:
        field.Set(given, ng.BND)
    if solver == "bddc":
        cycle = ng.Preconditioner(form, "bddc", inverse="sparsecholesky")
        inverse = ng.solvers.CGSolver(form.Assemble().mat, cycle.mat, tol=1e-7, maxiter=1000)
    else:
        inverse = form.Assemble().mat.Inverse(space.FreeDofs(True), solver)
    _condensed(form, loads.Assemble().vec, field, inverse)
    return _reader(space.mesh, field, "uvw"[: field.dim])


def _condensed(form: Any, load: Any, field: Any, inverse: Any) -> None:
    """The `field` has its values on the edge, and zero elsewhere."""
    load.data += form.harmonic_extension_trans * load
    field.vec.data += inverse * (load - form.mat * field.vec).Evaluate()
    field.vec.data += form.harmonic_extension * field.vec
    field.vec.data += form.inner_solve * load


def _reader(mesh: Any, field: Any, names: str) -> Callable:
    def read(**points: np.ndarray) -> dict[str, np.ndarray]:
        places = mesh(*points.values())
        values = np.full((len(places), len(names)), np.nan)
        values[places["nr"] >= 0] = field(places[places["nr"] >= 0])
        return dict(zip(names, values.T, strict=True))

    return read
