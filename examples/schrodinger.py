"""A particle in a box, in a mix of its two lowest states: Schrödinger's equation with one complex field."""

import jax.numpy as jnp

import jaxpde as jp


def start(x):
    return jnp.sin(jnp.pi * x) + jnp.sin(2 * jnp.pi * x)


problem = jp.Problem(
    domain=jp.Box(x=(0, 1), t=(0, 1)),
    fields=jp.Field("psi", complex=True),
    residual=lambda at, c: 1j * at.psi_t + at.psi_xx,
    conditions={
        "start": jp.Condition("t_min", lambda at, c: at.psi - start(at.x)),
        "walls": jp.Condition(["x_min", "x_max"], lambda at, c: at.psi),
    },
)


def density(at, c):
    return jnp.abs(at.psi) ** 2


if __name__ == "__main__":
    solution = jp.solve(problem)
    print(solution.report)
    print(f"The probability at the end adds up to {solution.integral(density, t=1):.7f}.")
    solution.plot("schrodinger.png", {"psi.real": lambda at, c: at.psi.real, "density": density})
