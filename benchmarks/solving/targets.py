"""Error and time of `jp.solve` on hard problems, with nothing set but the tolerance."""

from collections.abc import Callable, Iterator

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc

import jaxpde as jp
from benchmarks.solving import answers, running
from benchmarks.solving.references import SAMPLES
from benchmarks.solving.scoring import SIDES, Case, Exact, Sample, reference_file


def burgers(viscosity: float = 0.01 / np.pi, tolerance: float = 1e-9) -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), t=(0, 1)),
        fields=("u",),
        coefficients={"nu": viscosity},
        residual=lambda at, c: at.u_t + at.u * at.u_x - c["nu"] * at.u_xx,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u + jnp.sin(jnp.pi * at.x)),
            "walls": jp.Condition(["x_min", "x_max"], lambda at, c: at.u),
        },
    )
    score = Exact(problem.domain, lambda x, t: answers.cole_hopf(x, t, viscosity), {"x": [0]})
    return Case("Burgers, viscosity 0.01/π", problem, tolerance, score, 15)


def allen_cahn() -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), t=(0, 1)),
        fields=("u",),
        residual=lambda at, c: at.u_t - 1e-4 * at.u_xx - 5 * at.u + 5 * at.u**3,
        conditions={
            "start": jp.Condition("t_min", lambda at, c: at.u - at.x**2 * jnp.cos(jnp.pi * at.x)),
            "periodic": jp.Periodic("x"),
        },
    )
    return Case("Allen-Cahn", problem, 1e-8, Sample.load(SAMPLES / "allen_cahn.npz").errors, 30)


def helmholtz(wavenumber: float = 60.0, tolerance: float = 1e-6) -> Case:
    """A plane wave meets a soft disk. JAX has no Hankel function, so each side's values are a series."""
    radius, degree = 0.3, int(1.3 * wavenumber) + 70

    def wave(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return answers.scattered_wave(x, y, wavenumber, radius)

    def side(name: str) -> jp.Condition:
        across, along, end = name[0], "xy".replace(name[0], ""), 1.0 if name.endswith("max") else -1.0
        series = np.polynomial.chebyshev.chebinterpolate(lambda s: wave(**{across: end, along: s}), degree)

        def residual(at, c):
            angle = jnp.arccos(jnp.clip(getattr(at, along), -1, 1))
            return at.u - jnp.cos(np.arange(degree + 1) * angle) @ series

        return jp.Condition(name, residual)

    problem = jp.Problem(
        domain=jp.Box(x=(-1, 1), y=(-1, 1)) - jp.Disk(center={"x": 0, "y": 0}, radius=radius, name="disk"),
        fields=("u",),
        coefficients={"k": wavenumber},
        residual=lambda at, c: at.laplacian("u") + c["k"] ** 2 * at.u,
        conditions={"disk": jp.Condition("disk", lambda at, c: at.u)} | {name: side(name) for name in SIDES},
    )
    title = f"Helmholtz at wavenumber {wavenumber:g}, round a disk"
    return Case(title, problem, tolerance, Exact(problem.domain, wave), 30)


def layer_1d(thickness: float = 1e-4, tolerance: float = 1e-6) -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(0, 1)),
        fields=("u",),
        coefficients={"D": thickness},
        residual=lambda at, c: at.u_x - c["D"] * at.u_xx - 1,
        conditions={"ends": jp.Condition(["x_min", "x_max"], lambda at, c: at.u)},
    )
    score = Exact(problem.domain, lambda x: answers.outflow(x, thickness), {"x": [1]}, 2**13)
    return Case(f"An outflow layer of {thickness:g}, on a line", problem, tolerance, score, 20)


def layer_2d(thickness: float = 1e-4, tolerance: float = 1e-6) -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1)),
        fields=("u",),
        coefficients={"D": thickness},
        residual=lambda at, c: at.u_x - c["D"] * at.laplacian("u"),
        conditions={
            "inflow": jp.Condition("x_min", lambda at, c: at.u - jnp.sin(jnp.pi * at.y)),
            "walls": jp.Condition(["x_max", "y_min", "y_max"], lambda at, c: at.u),
        },
    )
    score = Exact(problem.domain, lambda x, y: answers.eriksson_johnson(x, y, thickness), {"x": [1]})
    return Case(f"An outflow layer of {thickness:g}, in a square", problem, tolerance, score, 20)


def corner(tolerance: float = 1e-6) -> Case:
    problem = jp.Problem(
        domain=jp.Polygon({"x": [0, 1, 1, -1, -1, 0], "y": [0, 0, 1, 1, -1, -1]}, name="edge"),
        fields=("u",),
        residual=lambda at, c: at.laplacian("u"),
        conditions={"edge": jp.Condition("edge", lambda at, c: at.u - answers.corner(at.x, at.y, jnp))},
    )
    score = Exact(problem.domain, answers.corner, {"x": [0], "y": [0]})
    return Case("The corner of an L", problem, tolerance, score, 20)


def navier_stokes(at, c):
    return (
        at.u * at.u_x + at.v * at.u_y + at.p_x - c["nu"] * at.laplacian("u"),
        at.u * at.v_x + at.v * at.v_y + at.p_y - c["nu"] * at.laplacian("v"),
        at.u_x + at.v_y,
    )


def cavity() -> Case:
    """Ghia's values near the right wall are themselves off by nearly the target, hence the tolerance."""
    problem = jp.Problem(
        domain=jp.Box(x=(0, 1), y=(0, 1)),
        fields=("u", "v", "p"),
        coefficients={"nu": 1e-3},
        residual=navier_stokes,
        conditions={
            "lid": jp.Condition("y_max", lambda at, c: (at.u - 1, at.v)),
            "walls": jp.Condition(["x_min", "x_max", "y_min"], lambda at, c: (at.u, at.v)),
        },
    )
    file = reference_file("pinn/ghia_et_al_1982_lid_driven_cavity.dat")
    y, u, x, v = np.loadtxt(file, usecols=(0, 2, 6, 8)).T

    def score(solution: Callable) -> dict[str, float]:
        errors = solution(x=0.5, y=y)["u"] - u, solution(x=x, y=0.5)["v"] - v
        return {"largest on the centre lines": float(np.abs(errors).max())}

    return Case("The cavity at Re 1000, against Ghia", problem, 1e-3, score, 180, target=0.02)


def hot_sphere() -> Case:
    """A sphere that has been hot since t = -0.1 warms the cube round it."""
    center, radius, diffusivity = {"x": 0.1, "y": -0.05, "z": 0.15}, 0.4, 0.1

    def warmth(x, y, z, t, erfc=erfc):
        r = ((x - center["x"]) ** 2 + (y - center["y"]) ** 2 + (z - center["z"]) ** 2) ** 0.5
        return radius / r * erfc((r - radius) / (4 * diffusivity * (t + 0.1)) ** 0.5)

    def given(at, c):
        return at.u - warmth(at.x, at.y, at.z, at.t)

    cube = jp.Box(x=(-1, 1), y=(-1, 1), z=(-1, 1), name="walls")
    problem = jp.Problem(
        domain=(cube - jp.Disk(center=center, radius=radius, name="hole")) * jp.Box(t=(0, 1)),
        fields=("u",),
        coefficients={"D": diffusivity},
        residual=lambda at, c: at.u_t - c["D"] * at.laplacian("u"),
        conditions={
            "start": jp.Condition("t_min", given),
            "walls": jp.Condition("walls", given),
            "hole": jp.Condition("hole", lambda at, c: at.u - 1),
        },
    )
    score = Exact(problem.domain, lambda **points: warmth(**points, erfc=answers.special.erfc))
    return Case("Heat in three dimensions and time, round a hole", problem, 1e-4, score, 180)


def oscillator(periods: float = 68, tolerance: float = 1e-8) -> Case:
    problem = jp.Problem(
        domain=jp.Box(x=(0, periods * np.pi * 2**0.5)),
        fields=("y",),
        residual=lambda at, c: at.y_xx + 2 * at.y,
        conditions={"start": jp.Condition("x_min", lambda at, c: (at.y - 1, at.y_x))},
    )
    score = Exact(problem.domain, lambda x: {"y": np.cos(2**0.5 * x)}, count=2**13)
    return Case(f"y'' + 2y = 0 over {periods:g} periods of x", problem, tolerance, score, 10)


def predators() -> Case:
    def growth(r, p):
        return 2 * r - 0.04 * r * p, 0.02 * r * p - 1.06 * p

    def numbers(t: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip("rp", answers.trajectory(lambda t, state: growth(*state), (100, 15), t), strict=True))

    problem = jp.Problem(
        domain=jp.Box(t=(0, 10)),
        fields=("r", "p"),
        residual=lambda at, c: (at.r_t - growth(at.r, at.p)[0], at.p_t - growth(at.r, at.p)[1]),
        conditions={"start": jp.Condition("t_min", lambda at, c: (at.r - 100, at.p - 15))},
    )
    return Case("Predators and prey", problem, 1e-8, Exact(problem.domain, numbers, count=2**12), 10)


def narrow_source(width: float = 1e-3, tolerance: float = 1e-6) -> Case:
    """The field is the rise over the edges' temperature, so that no offset flatters its relative error."""
    side, place, power, conductivity = 0.1, 0.037 + 0.061j, 2000.0, 45.0

    def residual(at, c):
        bell = jnp.exp(-((at.x - place.real) ** 2 + (at.y - place.imag) ** 2) / width**2)
        return c["k"] * at.laplacian("T") + c["Q"] * bell / (jnp.pi * width**2)

    def rise(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"T": power / conductivity * answers.narrow_source(x, y, side, place, width)}

    problem = jp.Problem(
        domain=jp.Box(x=(0, side), y=(0, side), name="edges"),
        fields=("T",),
        coefficients={"k": conductivity, "Q": power},
        residual=residual,
        conditions={"edges": jp.Condition("edges", lambda at, c: at.T)},
    )
    score = Exact(problem.domain, rise, {"x": [place.real], "y": [place.imag]})
    return Case(f"A source {2e3 * width:g} mm wide in a plate of 100 mm", problem, tolerance, score, 20)


_ALL = burgers, allen_cahn, helmholtz, layer_1d, layer_2d, corner, cavity, hot_sphere, oscillator, predators
CASES: dict[str, Callable[[], Case]] = {case.__name__: case for case in (*_ALL, narrow_source)}


def measure(name: str, options: running.Options) -> Iterator[running.Figures]:
    return running.solved(CASES[name], options)


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    running.main("benchmarks.solving.targets", list(CASES), running.outcomes, parser)
