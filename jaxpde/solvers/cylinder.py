"""Vortex shedding behind a cylinder, by finite elements. It needs the extra `wake`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxpde.validation import check_count, check_positive, install

# In diameters, from the cylinder's centre. Nearer walls would raise the Strouhal number.
_FAR = {"x": (-15.0, 25.0), "y": (-20.0, 20.0)}
_RESOLVED = {"x": (-1.0, 7.0), "y": (-1.8, 1.8)}
_ORDER = 3
_GRAD_DIV = 0.1
_STEP_PER_CELL = 1 / 50
_PERIODS_TIMED = 3
_LONGEST_WAIT = 60.0


@dataclass(frozen=True)
class Wake:
    """Velocity and pressure on a grid, in units of the diameter and the free stream's speed."""

    reynolds: float
    strouhal: float
    t: Float[np.ndarray, " t"]
    x: Float[np.ndarray, " x"]
    y: Float[np.ndarray, " y"]
    u: Float[np.ndarray, "t x y"]
    v: Float[np.ndarray, "t x y"]
    p: Float[np.ndarray, "t x y"]


def cylinder_wake(
    reynolds: float,
    x: ArrayLike,
    y: ArrayLike,
    *,
    frames: int,
    interval: float,
    cell: float = 0.14,
    settle: float = 25.0,
) -> Wake:
    """Two-dimensional open flow past a cylinder of unit diameter at the origin, on the grid `x` by `y`.

    The flow runs for the time `settle`, then for three periods, which give the Strouhal number. The
    `frames`, `interval` apart, begin as the flow behind the cylinder turns upward, so wakes at different
    Reynolds numbers start in phase. `cell` is the size of the cubic elements in the near wake.
    """
    for name, value in {"reynolds": reynolds, "interval": interval, "cell": cell, "settle": settle}.items():
        check_positive(name, value)
    check_count("frames", frames)
    xs, ys = _axis("x", x), _axis("y", y)
    grid_x, grid_y = (axis.ravel() for axis in np.meshgrid(xs, ys, indexing="ij"))
    if (np.hypot(grid_x, grid_y) <= 0.5).any():
        raise ValueError("The grid has points in the cylinder, of radius 0.5 at the origin. Move it.")

    steps_per_frame = int(np.ceil(interval / (cell * _STEP_PER_CELL)))
    step = interval / steps_per_frame
    mesh = _mesh(cell)
    flow = _flow(mesh, reynolds, step)
    period = _period(islice(flow, round(settle / step), None), mesh(2.0, 0.0), step)
    points = mesh(grid_x, grid_y)
    kept = islice(flow, 0, (frames - 1) * steps_per_frame + 1, steps_per_frame)
    fields = np.stack([np.hstack([velocity(points), pressure(points)]) for velocity, pressure in kept])
    u, v, p = np.moveaxis(fields.reshape(frames, len(xs), len(ys), 3), -1, 0)
    return Wake(float(reynolds), 1 / period, interval * np.arange(frames), xs, ys, u, v, p)


def _axis(name: str, values: ArrayLike) -> np.ndarray:
    axis, (low, high) = np.atleast_1d(np.asarray(values, float)), _RESOLVED[name]
    if axis.ndim != 1 or not axis.size or not ((low <= axis) & (axis <= high)).all():
        raise ValueError(f"{name} must list positions from {low} to {high}, where the mesh is fine.")
    return axis


def _mesh(cell: float) -> Any:
    try:
        import ngsolve
        from netgen.geom2d import SplineGeometry
    except ImportError as error:
        raise ImportError(f"Generating a wake needs ngsolve. {install('wake')}") from error

    geometry = SplineGeometry()
    geometry.AddRectangle(*zip(*_FAR.values(), strict=True), bcs=("stream", "outlet", "stream", "stream"))
    geometry.AddRectangle(*zip(*_RESOLVED.values(), strict=True), leftdomain=2, rightdomain=1)
    geometry.AddCircle((0, 0), r=0.5, leftdomain=0, rightdomain=2, bc="wall", maxh=cell / 2)
    geometry.SetDomainMaxH(2, cell)
    return ngsolve.Mesh(geometry.GenerateMesh(maxh=5, grading=0.6)).Curve(_ORDER)


def _flow(mesh: Any, reynolds: float, step: float) -> Iterator[tuple[Any, Any]]:
    """Velocity and pressure after each step: Taylor-Hood elements, and BDF2 with explicit convection."""
    import ngsolve as ng

    space = ng.VectorH1(mesh, order=_ORDER, dirichlet="stream|wall") * ng.H1(mesh, order=_ORDER - 1)
    (u, p), (w, q) = space.TnT()
    # Extra viscosity beyond the fine mesh absorbs vortices that the coarse one cannot carry.
    beyond = ng.x - _RESOLVED["x"][1]
    viscosity = 1 / reynolds + ng.IfPos(beyond, 0.1 * beyond**2 / (25 + beyond**2), 0)
    stokes = viscosity * ng.InnerProduct(ng.Grad(u), ng.Grad(w)) + _GRAD_DIV * ng.div(u) * ng.div(w)
    # The small pressure term lets a Cholesky-like factorisation pass through the saddle point.
    stokes += -ng.div(u) * q - ng.div(w) * p - 1e-10 * p * q
    mass = ng.BilinearForm(u * w / step * ng.dx).Assemble().mat.DeleteZeroElements(1e-14)
    system = ng.BilinearForm((1.5 / step * u * w + stokes) * ng.dx, symmetric=True).Assemble().mat
    inverse = system.Inverse(space.FreeDofs(), inverse="sparsecholesky")
    convection = ng.BilinearForm(space, nonassemble=True)
    convection += (ng.Grad(u) * u * w).Compile() * ng.dx(bonus_intorder=2)

    state = ng.GridFunction(space)
    velocity, pressure = state.components
    velocity.Set(ng.CF((1, 0)), definedon=mesh.Boundaries("stream"))
    lift = state.vec.CreateVector()
    lift.data = state.vec - inverse * (system * state.vec)
    # A gust behind the cylinder breaks the symmetry, which otherwise lasts for a long time.
    gust = 0.5 * ng.exp(-((ng.x - 1.5) ** 2) - ng.y**2)
    velocity.Set(ng.CF((1, gust)) * (1 - ng.exp(-10 * (ng.x**2 + ng.y**2 - 0.25))))
    before, ahead, carried, load = (state.vec.CreateVector() for _ in range(4))
    before.data = state.vec
    while True:
        ahead.data = 2 * state.vec - before
        convection.Apply(ahead, carried)
        load.data = mass * (2 * state.vec - 0.5 * before) - carried
        before.data = state.vec
        state.vec.data = lift + inverse * load
        yield velocity, pressure


def _period(flow: Iterator[tuple[Any, Any]], probe: Any, step: float) -> float:
    """Advance the flow through whole periods, each from one upturn of v at the probe to the next."""
    upturns, before = [], np.inf
    for index, (velocity, _) in enumerate(islice(flow, round(_LONGEST_WAIT / step))):
        now = velocity(probe)[1]
        if not abs(now) < 10:
            raise ValueError("The flow blew up. Use a smaller cell or a lower Reynolds number.")
        if before < 0 <= now:
            upturns.append(step * (index - now / (now - before)))
        if len(upturns) > _PERIODS_TIMED:
            return float(np.diff(upturns).mean())
        before = now
    raise ValueError("The cylinder sheds no vortices. It does from a Reynolds number of about 50.")
