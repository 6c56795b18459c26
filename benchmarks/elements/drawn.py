"""Random problems round an answer chosen first, with jumps, small loads, levels and corners among them.

All that is drawn is a coefficient or a shape, so the problems of one kind share their compiled code.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpde as jp
from benchmarks.solving.scoring import Case, Exact

Draw = np.random.Generator


def place(at: Any, axes: str) -> Any:
    return jnp.stack([getattr(at, axis) for axis in axes])


def ripple(x: Any, c: Any) -> Any:
    return jnp.sin(c["wave"] @ x + c["phase"])


def laplacian(function: Callable, x: Any) -> Any:
    return jnp.trace(jax.hessian(function)(x))


def divergence(at: Any, axes: str, conductivity: Any) -> Any:
    return sum(at.d(conductivity * at.d("u", axis), axis) for axis in axes)


def smooth(x, c):
    return ripple(x, c) + jnp.tanh(2 * c["wave"][::-1] @ (x - c["centre"]))


def carried(at, c, axes):
    x = place(at, axes)
    found = at.laplacian("u") - sum(c["wind"][n] * at.d("u", axis) for n, axis in enumerate(axes))
    return found - laplacian(partial(smooth, c=c), x) + c["wind"] @ jax.grad(smooth)(x, c)


def reacting(at, c, axes):
    x, u = place(at, axes), at.u - c["level"]
    exact = lambda x: smooth(x, c) + smooth(x, c) ** 3 / 3  # noqa: E731
    return divergence(at, axes, 1 + u**2) - laplacian(exact, x) - 20 * (u**3 - smooth(x, c) ** 3)


def plane(x, c):
    return c["wave"] @ (x - c["centre"])


def sphere(x, c):
    return 10 * (jnp.sum((x - c["centre"]) ** 2) - c["radius"] ** 2)


def layered(front: Callable) -> tuple[Callable, Callable]:
    """A conductivity that jumps across a surface, on which the flux does not."""

    def potential(x, c):
        return front(x, c) * (2 + ripple(x[::-1], c))

    def conductivity(x, c):
        return jnp.where(front(x, c) < 0, c["contrast"], 1.0)

    def residual(at, c, axes):
        x = place(at, axes)
        return divergence(at, axes, conductivity(x, c)) - laplacian(partial(potential, c=c), x)

    return residual, lambda x, c: potential(x, c) / conductivity(x, c)


def heated(x, c):
    """The field of a small ball that gives off heat."""
    squared, dimension = jnp.sum((x - c["centre"]) ** 2) / c["spot"] ** 2, len(x)
    outside = (
        -jnp.log(squared) / 2 if dimension == 2 else (squared ** (1 - dimension / 2) - 1) / (dimension - 2)
    )
    return c["spot"] ** (2 - dimension) * jnp.where(squared < 1, (1 - squared) / 2, outside) / 10


def loaded(at, c, axes):
    is_within = jnp.sum((place(at, axes) - c["centre"]) ** 2) < c["spot"] ** 2
    return at.laplacian("u") + jnp.where(is_within, len(axes) / c["spot"] ** len(axes) / 10, 0.0)


def singular(x, c):
    """At a corner of that opening, with one side held and the other held or insulated."""
    angle = jnp.arctan2(-x[1], -x[0]) + jnp.pi - c["turn"]
    angle = jnp.where(angle < -0.1, angle + 2 * jnp.pi, angle)  # it jumps well outside the domain
    power = c["power"]
    return (x[0] ** 2 + x[1] ** 2) ** (power / 2) * jnp.sin(power * angle) + c["phase"] * ripple(x, c) / 10


def cornered(at, c, axes):
    return at.laplacian("u") + c["wave"] @ c["wave"] * c["phase"] * ripple(place(at, axes), c) / 10


KINDS = {
    "wind": (carried, smooth),
    "reaction": (reacting, smooth),
    "flat jump": layered(plane),
    "round jump": layered(sphere),
    "small load": (loaded, heated),
    "corner": (cornered, singular),
}
# A flux where the wind enters would leave it ill-conditioned, and one beside this conductivity two solutions.
_HELD = ("wind", "reaction")
# A kind and its axes.
ROUND = [(kind, "xy") for kind in (*KINDS, "corner", "corner", "flat jump", "wind")]
ROUND += [(kind, "x") for kind in (*KINDS, "wind") if kind != "corner"]
ROUND += [(kind, "xyz") for kind in ("wind", "reaction", "flat jump", "corner")]


def drawn(seed: int, index: int) -> Case:
    """Successive indices go through `ROUND`, and all else is drawn."""
    draw, (kind, axes) = np.random.default_rng([seed, index]), ROUND[index % len(ROUND)]
    (residual, exact), dimension = KINDS[kind], len(axes)
    direction = draw.normal(size=(2, dimension))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    c = {
        "wave": direction[0] * draw.uniform(0.3, 1) * {1: 25, 2: 7, 3: 2.5}[dimension],
        "wind": direction[1] * 10 ** draw.uniform(0, 2.5 - dimension / 2),
        "centre": draw.uniform(0.62, 0.72, dimension),
        "phase": draw.uniform(0, 3),
        "radius": draw.uniform(0.05, 0.2),
        "spot": 10 ** draw.uniform(-3, -1.5),
        "contrast": 10 ** draw.uniform(-2, 2),
        "level": draw.choice([0, 293.15, 1e4]),
    }
    shape, domain = _corner(draw, axes, c) if kind == "corner" else _shape(draw, axes)

    def value(at, c):
        return at.u - c["level"] - exact(place(at, axes), c)

    def slope(at, c):
        own = exact if kind != "corner" else lambda x, c: c["phase"] * ripple(x, c) / 10
        return at.u_n - jax.grad(own)(place(at, axes), c) @ jnp.stack([at.normal(axis) for axis in axes])

    fluxes = ["z_min", "z_max"] * (dimension == 3) + ["insulated"] * (shape == "half insulated")
    if kind != "corner":
        fluxes = [name for name in domain.boundaries[1:] if draw.random() < 0.4 and kind not in _HELD]
    conditions = {"held": jp.Condition([name for name in domain.boundaries if name not in fluxes], value)}
    conditions |= {"fed": jp.Condition(fluxes, slope)} if fluxes else {}
    problem = jp.Problem(domain, "u", partial(residual, axes=axes), coefficients=c, conditions=conditions)

    def answer(**points: np.ndarray) -> dict[str, np.ndarray]:
        with jax.enable_x64():
            return {
                "u": c["level"]
                + np.asarray(_everywhere(exact, np.column_stack([points[a] for a in axes]), c))
            }

    tolerance = 10.0 ** -int(
        draw.integers(3, {1: 9, 2: 8, 3: 5}[dimension] - (dimension == 3 and kind == "corner"))
    )
    return Case(
        f"{kind} in {', '.join(axes)}; {shape}", problem, tolerance, Exact(domain, answer, count=2**15)
    )


@partial(jax.jit, static_argnums=0)
def _everywhere(exact: Callable, points: Any, c: Any) -> Any:
    return jax.vmap(exact, (0, None))(points, c)


def _shape(draw: Draw, axes: str) -> tuple[str, Any]:
    def ball(centre: float, radius: float, name: str) -> Any:
        return jp.Disk(dict.fromkeys(axes, centre), radius, name)

    box = jp.Box(**dict.fromkeys(axes, (0, draw.uniform(1, 1.5))))
    shapes = {
        "box": lambda: box,
        "ball": lambda: ball(0.55, draw.uniform(0.5, 0.7), "rim"),
        "box with a hole": lambda: box - ball(0.3, draw.uniform(0.03, 0.2), "hole"),
    }
    name = list(shapes)[draw.integers(3 if len(axes) > 1 else 1)]
    return name, shapes[name]()


def _corner(draw: Draw, axes: str, c: dict[str, Any]) -> tuple[str, Any]:
    opening, is_mixed = draw.uniform(1.05, 1.9) * np.pi, len(axes) == 2 and draw.random() < 0.5
    c["turn"], c["power"] = draw.uniform(0.01, 0.09) * np.pi, np.pi / opening / (1 + is_mixed)
    corners = np.append(0, draw.uniform(0.7, 1, 5) * np.exp(1j * (c["turn"] + np.linspace(0, opening, 5))))
    names = ["edge"] * 5 + ["insulated" if is_mixed else "edge"]
    figure = jp.Polygon({"x": corners.real, "y": corners.imag}, name=names)
    return "half insulated" if is_mixed else "held", figure.extrude(z=(0, 0.5)) if len(axes) == 3 else figure
