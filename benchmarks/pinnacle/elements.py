"""References by NGSolve, with curved elements of high order. Each is run coarse and then `fine`."""

from collections.abc import Iterable, Sequence
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import occ
from netgen.meshing import MeshingParameters
from scipy import linalg

import jaxpde as jp
from benchmarks.pinnacle import given
from benchmarks.solving.scoring import Columns, Sample, scattered

VISCOSITY = 0.01


def classic(fine: bool) -> Sample:
    plate = _rectangle(-0.5, 0.5, -0.5, 0.5, "edge")
    mesh = _meshed(_drilled(plate, given.CLASSIC_HOLES, "holes"), 0.06, 7 if fine else 5)
    u = _screened(mesh, 7 if fine else 5, 0, 0, {"edge": 1, "holes": 0})
    # The search for an element can miss a node that lies exactly on a circle, where u is zero anyway.
    x, y = given.their_file("classic").points.values()
    off = np.hypot(np.abs(x) - 0.3, np.abs(y) - 0.3) > 0.1 + 1e-9
    return Sample({}, {"u": np.float32(off * _values(mesh, u, {"x": off * x, "y": off * y})[0])})


def boltzmann(fine: bool) -> Sample:
    order, plate = 8 if fine else 6, _rectangle(-1, 1, -1, 1, "edge")
    mesh = _meshed(_drilled(plate, given.BOLTZMANN_HOLES, "holes"), 0.1, order)
    source = given.boltzmann_source(ng.x, ng.y, ng)
    return _at_file("boltzmann", mesh, _screened(mesh, order, 64, source, {"edge": 0.2, "holes": 1}))


def poisson_3d(fine: bool) -> Sample:
    order, halves = 6, [occ.Box((0, 0, z), (1, 1, z + 0.5)) for z in (0, 0.5)]
    domain = jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))
    for *center, radius in given.BALLS:
        halves = [half - occ.Sphere(tuple(center), radius) for half in halves]
        domain -= jp.Disk(dict(zip("xyz", center, strict=True)), radius)
    mesh = ng.Mesh(
        occ.OCCGeometry(occ.Glue(halves)).GenerateMesh(maxh=0.075 if fine else 0.1, curvaturesafety=1.5)
    )
    mesh.Curve(order)
    u = _screened(mesh, order, ng.IfPos(ng.z - 0.5, 100, 64), given.source_3d(ng.x, ng.y, ng.z, ng), {})
    points = _compact(scattered(domain, 2**14)[0])
    return Sample(points, {"u": np.float32(_values(mesh, u, points)[0])})


def holes(fine: bool) -> Sample:
    """Exact in time within a rational Krylov space."""
    order, count = (6, 40) if fine else (4, 30)
    plate = _drilled(_rectangle(-8, 8, -12, 12, "edge"), given.LARGE_HOLES, "large")
    mesh = _meshed(_drilled(plate, given.SMALL_HOLES, "small"), 0.7, order)
    space = ng.H1(mesh, order=order)
    u, v = space.TnT()
    stiffness = ng.BilinearForm(ng.grad(u) * ng.grad(v) * ng.dx + u * v * ng.ds).Assemble().mat
    mass = ng.BilinearForm(u * v * ng.dx).Assemble().mat
    load = ng.LinearForm(mesh.BoundaryCF({"large": 5, "small": 1, "edge": 0.1}) * v * ng.ds).Assemble().vec
    shifted = ng.BilinearForm((ng.grad(u) * ng.grad(v) + 8 * u * v) * ng.dx + u * v * ng.ds).Assemble()
    inverse, basis = shifted.mat.Inverse(inverse="sparsecholesky"), ng.MultiVector(load, 0)
    following = (inverse * load).Evaluate()
    for _ in range(count):
        basis.AppendOrthogonalize(following, mass, iterations=2)
        following.data = inverse * (mass * basis[len(basis) - 1])
    rates, modes = linalg.eigh(*(np.array(ng.InnerProduct(basis, m * basis)) for m in (stiffness, mass)))
    domain = jp.Box(x=(-8, 8), y=(-12, 12))
    for x, y, radius in given.LARGE_HOLES + given.SMALL_HOLES:
        domain -= jp.Disk({"x": x, "y": y}, radius)
    points, t, field, seen = scattered(domain, 2**11)[0], np.linspace(0, 3, 31), ng.GridFunction(space), []
    for vector in basis:
        field.vec.data = vector
        seen.append(_values(mesh, field, points)[0])
    driven = modes.T @ np.array([ng.InnerProduct(vector, load) for vector in basis]) / rates
    values = np.transpose(seen) @ (modes * driven) @ -np.expm1(-np.outer(rates, t))
    return Sample(
        {name: axis[:, None] for name, axis in points.items()} | {"t": t}, {"u": np.float32(values)}
    )


def cavity(fine: bool) -> Sample:
    square = _rectangle(0, 1, 0, 1, "walls")
    square.edges.Max(occ.Y).name = "lid"
    mesh = _graded(square, 0.09, given.SINGULAR["cavity"], 1e-4 if fine else 3e-4)
    velocity, pressure = steady_flow(mesh, 6 if fine else 5, VISCOSITY, "lid", 4 * ng.x * (1 - ng.x))
    return _at_file("cavity", mesh, ng.CF((velocity, pressure - pressure(mesh(0, 0)))))


def step(fine: bool) -> Sample:
    channel = _rectangle(0, 4, 0, 2, "walls") - _rectangle(0, 2, 1, 2, "walls")
    channel.edges.Min(occ.X).name, channel.edges.Max(occ.X).name = "inlet", "outlet"
    mesh = _graded(channel, 0.2, given.SINGULAR["step"], 1e-5 if fine else 1e-4)
    flow = steady_flow(mesh, 6 if fine else 5, VISCOSITY, "inlet", 4 * ng.y * (1 - ng.y))
    return _at_file("step", mesh, ng.CF(flow))


def channel(fine: bool) -> Sample:
    """Second-order backward differences, with the convection extrapolated."""
    order, steps = (4, 160) if fine else (3, 100)
    shape = _rectangle(0, 2, 0, 1, "walls")
    shape.edges.Min(occ.X).name, shape.edges.Max(occ.X).name = "inlet", "outlet"
    mesh, dt = _meshed(shape, 0.1, 1), 0.2 / steps
    space = _taylor_hood(mesh, order, "inlet")
    (u, p), (v, q) = space.TnT()
    mass = ng.BilinearForm(u * v * ng.dx).Assemble().mat
    matrix = ng.BilinearForm((1.5 / dt * u * v + _stokes(u, p, v, q, VISCOSITY)) * ng.dx).Assemble().mat
    inverse = matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky")
    convection = ng.BilinearForm(space, nonassemble=True)
    convection += ((ng.Grad(u) * u) * v).Compile() * ng.dx
    force = ng.LinearForm(-ng.sin(np.pi * ng.x) * ng.sin(np.pi * ng.y) * v[1] * ng.dx).Assemble().vec
    profile, now = ng.GridFunction(space), ng.GridFunction(space)
    profile.components[0].Set((ng.sin(np.pi * ng.y), 0), definedon=mesh.Boundaries("inlet"))
    profile.vec.data -= inverse * (matrix * profile.vec).Evaluate()
    before, ahead, carried, load = (now.vec.CreateVector() for _ in range(4))
    # As if the flow had been speeding up before the start, which keeps the first step of second order.
    before.data = -9 * np.pi * dt * profile.vec
    points, frames = scattered(jp.Box(x=(0, 2), y=(0, 1)), 2**9)[0], []
    for n in range(1, 25 * steps + 1):
        ahead.data = 2 * now.vec - before
        convection.Apply(ahead, carried)
        ahead.data = 2 / dt * now.vec - 0.5 / dt * before
        load.data = mass * ahead - carried + np.sin(np.pi * n * dt) * force
        before.data = now.vec
        now.vec.data = inverse * load + float(given.inflow(0.5, n * dt, np)) * profile.vec
        if n % steps == 0:
            frames.append(_values(mesh, ng.CF(tuple(now.components)), points))
    points = {name: axis[:, None] for name, axis in points.items()} | {"t": 0.2 * np.arange(1, 26)}
    return Sample(points, dict(zip("uvp", np.float32(np.moveaxis(frames, 0, -1)), strict=True)))


def steady_flow(
    mesh: Any, order: int, viscosity: float, driven: str, speed: Any, easier: Sequence[float] = ()
):
    """Velocity and pressure by Newton's method, which first takes the `easier` viscosities."""
    space, nu = _taylor_hood(mesh, order, driven), ng.Parameter(viscosity)
    (u, p), (v, q) = space.TnT()
    form = ng.BilinearForm(space)
    form += (_stokes(u, p, v, q, nu) + (ng.Grad(u) * u) * v).Compile() * ng.dx
    flow = ng.GridFunction(space)
    flow.components[0].Set((speed, 0), definedon=mesh.Boundaries(driven))
    for value in *easier, viscosity:
        nu.Set(value)
        if ng.solvers.Newton(form, flow, maxerr=1e-9, maxit=15, inverse="umfpack", printing=False)[0]:
            raise RuntimeError("Newton's method did not converge.")
    return tuple(flow.components)


def _stokes(u: Any, p: Any, v: Any, q: Any, viscosity: Any) -> Any:
    return viscosity * ng.InnerProduct(ng.Grad(u), ng.Grad(v)) - ng.div(v) * p - ng.div(u) * q - 1e-10 * p * q


def _taylor_hood(mesh: Any, order: int, driven: str) -> Any:
    """An outlet has v = 0, so u_x = 0 too, and its natural condition is p = 0."""
    held = f"walls|{driven}"
    return ng.VectorH1(mesh, order=order, dirichletx=held, dirichlety=f"{held}|outlet") * ng.H1(
        mesh, order=order - 1
    )


def _screened(mesh: Any, order: int, screening: Any, source: Any, fixed: dict[str, float]) -> Any:
    """Solves screening u - Laplacian u = source, with edges that are `fixed` or else insulated."""
    space = ng.H1(mesh, order=order, dirichlet="|".join(fixed))
    u, v = space.TnT()
    form = ng.BilinearForm((ng.grad(u) * ng.grad(v) + screening * u * v) * ng.dx, symmetric=True)
    preconditioner = ng.Preconditioner(form, "bddc")
    load = ng.LinearForm(ng.CF(source).Compile() * v * ng.dx(bonus_intorder=4)).Assemble()
    field = ng.GridFunction(space)
    if fixed:
        field.Set(mesh.BoundaryCF(fixed), ng.BND)
    form.Assemble()
    solver = ng.solvers.CGSolver(form.mat, preconditioner.mat, tol=1e-10, maxiter=500)
    field.vec.data += solver * (load.vec - form.mat * field.vec).Evaluate()
    return field


def _rectangle(left: float, right: float, bottom: float, top: float, name: str) -> Any:
    face = occ.MoveTo(left, bottom).Rectangle(right - left, top - bottom).Face()
    face.edges.name = name
    return face


def _drilled(face: Any, holes: Iterable[tuple[float, float, float]], name: str) -> Any:
    for x, y, radius in holes:
        disk = occ.Circle((x, y), radius).Face()
        disk.edges.name = name
        face = face - disk
    return face


def _meshed(face: Any, size: float, curvature_order: int) -> Any:
    mesh = ng.Mesh(occ.OCCGeometry(face, dim=2).GenerateMesh(maxh=size))
    mesh.Curve(curvature_order)
    return mesh


def _graded(face: Any, size: float, corners: Iterable[complex], smallest: float) -> Any:
    settings = MeshingParameters(maxh=size, grading=0.5)
    for corner in corners:
        settings.RestrictH(corner.real, corner.imag, 0, smallest)
    return ng.Mesh(occ.OCCGeometry(face, dim=2).GenerateMesh(settings))


def _values(mesh: Any, field: Any, points: Columns) -> np.ndarray:
    return field(mesh(*(np.array(column, float) for column in points.values()))).T


def _compact(points: Columns) -> Columns:
    return {name: np.float32(column) for name, column in points.items()}


def _at_file(name: str, mesh: Any, field: Any) -> Sample:
    """At the nodes of PINNacle's file, which are not stored."""
    values = _values(mesh, field, given.their_file(name).points)
    return Sample({}, dict(zip("uvp", np.float32(values), strict=False)))
