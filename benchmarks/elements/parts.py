"""Engineering parts with known answers. A score is the relative error of each number that is asked for."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.solving.scoring import Case, Exact, Score, reference_file

eq = jp.equations
STEEL = 210e9, 0.3
CLAMP = {"u": 0, "v": 0, "w": 0}


def against(**wanted: tuple[Callable[[Any], Any], float]) -> Score:
    """For each name, how to read the number from a solution, and its true value."""
    return lambda solution: {
        name: abs(float(read(solution)) / true - 1) for name, (read, true) in wanted.items()
    }


def _stress(axis: int, **place: float) -> Callable[[Any], Any]:
    return lambda solution: solution.evaluate(lambda at, c: eq.stress(at, c)[axis, axis], **place)


def _case(
    title: str, problem: jp.Problem, tolerance: float, score: Score, seconds: float, **facts: Any
) -> Case:
    return Case(title, problem, tolerance, score, seconds, facts=facts)


def bracket(suffix: str) -> Case:
    domain = jp.read_domain(reference_file(f"parts/bracket.{suffix}"), scale=1e-3)
    domain = domain.named(top=lambda at: at.z > 0.0399, tip=lambda at: at.x > 0.0499)
    problem = eq.elasticity(domain, *STEEL, displacements={"top": CLAMP}, tractions={"tip": (0, 0, -2e6)})
    fillet, source = ("face_3", "STEP") if suffix == "step" else ("fillet", "its mesh")
    score = against(
        sag=(lambda solution: solution(x=0.05, y=0.015, z=0.0025)["w"], -0.4721e-3),
        stress=(lambda solution: solution.peak(eq.von_mises, on=fillet).value, 137.3e6),
    )
    bounds = {"sag": 1e-3, "stress": 1e-2}
    return _case(f"The bracket, from {source}", problem, 1e-3, score, 30, bounds=bounds, room=2)


def plate() -> Case:
    hole = jp.Cylinder({"x": 0, "y": 0}, 0.005, name="hole", z=(-1, 1))
    problem = eq.elasticity(
        jp.Box(x=(0, 0.05), y=(0, 0.025), z=(0, 0.005)) - hole,
        *STEEL,
        displacements={"x_min": {"u": 0}, "y_min": {"v": 0}, "z_min": {"w": 0}},
        tractions={"x_max": (1e8, 0, 0)},
    )
    score = against(stress=(_stress(0, x=0, y=0.005, z=0), 329.6e6))
    return _case("The plate with a hole", problem, 1e-3, score, 15, bounds={"stress": 5e-3}, room=1)


def _nafems(name: str, problem: jp.Problem, **wanted: Any) -> Case:
    return _case(f"NAFEMS {name}", problem, 1e-6, against(**wanted), 8, bounds=dict.fromkeys(wanted, 5e-4))


def radiating_bar() -> Case:
    problem = eq.conduction(
        jp.Box(x=(0, 0.1)),
        55.6,
        temperatures={"x_min": 1000},
        fluxes={"x_max": lambda at, c: -0.98 * 5.67e-8 * (at.T**4 - 300.0**4)},
    )
    return _nafems("T2", problem, T=(lambda solution: solution(x=0.1)["T"], 927.0076))


def cooled_plate() -> Case:
    cooled = dict.fromkeys(("x_max", "y_max"), (750, 0))
    problem = eq.conduction(
        jp.Box(x=(0, 0.6), y=(0, 1)), 52.0, temperatures={"y_min": 100}, convection=cooled
    )
    return _nafems("T4", problem, T=(lambda solution: solution(x=0.6, y=0.2)["T"], 18.25376))


def membrane() -> Case:
    problem = eq.elasticity(
        jp.read_domain(reference_file("parts/membrane.step")),
        *STEEL,
        displacements={"edge_1": {"v": 0}, "edge_3": {"u": 0}},
        pressures={"edge_2": -1e7},
    )
    return _nafems("LE1", problem, stress=(_stress(1, x=2, y=0), 92.66e6))


def channel(tolerance: float) -> Case:
    """Schäfer and Turek's 3D-1Z."""
    height, speed = 0.41, 0.45

    def inflow(at: Any, c: Mapping) -> tuple:
        return 16 * speed * at.y * at.z * (height - at.y) * (height - at.z) / height**4, 0, 0

    def drag(solution: Any) -> float:
        return 2 * solution.integral(eq.fluid_force, on="cylinder")[0] / ((4 * speed / 9) ** 2 * 0.1 * height)

    cylinder = jp.Cylinder({"x": 0.5, "y": 0.2}, 0.05, name="cylinder", z=(-1, 1))
    domain = jp.Box(x=(0, 2.5), y=(0, height), z=(0, height)) - cylinder
    problem = eq.steady_flow(domain, 1e-3, inlets={"x_min": inflow}, outlets="x_max")
    score = against(drag=(drag, 6.185))
    return _case(
        "Flow round a cylinder in 3-D", problem, tolerance, score, 300, bounds={"drag": 1e-2}, room=6
    )


def kelvin(x: Any, y: Any, z: Any, sqrt: Callable = np.sqrt) -> dict[str, Any]:
    """The displacements of steel round a force along (1, 1, 1), at a point beside the unit cube."""
    offsets = x + 0.25, y - 0.4, z - 0.3
    distance, along = sqrt(sum(own * own for own in offsets)), sum(offsets)
    return {
        name: (3 - 4 * STEEL[1]) / distance + own * along / distance**3
        for name, own in zip("uvw", offsets, strict=True)
    }


def held_to_kelvin(domain: Any) -> jp.Problem:
    held = {name: lambda at, c, name=name: kelvin(at.x, at.y, at.z, jnp.sqrt)[name] for name in "uvw"}
    return eq.elasticity(domain, *STEEL, displacements=dict.fromkeys(domain.boundaries, held))


def block(boxes: tuple[int, int, int]) -> Case:
    """A cube from a file with six cells in each box of a grid, whose inner nodes are moved at random."""
    import meshio

    from jaxpde.geometry.mesh.grids import grid_mesh

    grid = grid_mesh([np.linspace(0, 1, count + 1) for count in boxes], ())
    points = np.zeros((grid.cells.max() + 1, 3))
    points[grid.cells] = grid.corners
    is_inner = (np.abs(points - 0.5) < 0.499).all(axis=1, keepdims=True)
    points += is_inner * np.random.default_rng(0).uniform(-0.15, 0.15, points.shape) / boxes
    with tempfile.TemporaryDirectory() as folder:
        meshio.write(path := Path(folder, "block.vtu"), meshio.Mesh(points, [("tetra", grid.cells)]))
        problem = held_to_kelvin(jp.read_domain(path))
    exact = Exact(jp.Box(x=(0, 1), y=(0, 1), z=(0, 1)), kelvin)
    return _case(f"Elasticity on {len(grid):,} cells", problem, 1e-3, exact, 120, room=6)
