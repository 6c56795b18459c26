"""Your own equation: viscous Burgers, whose solution steepens into a shock.

    python examples/burgers.py [burgers_shock.mat]

Given that file, from Raissi et al. (github.com/maziarraissi/PINNs), it also prints the error.
"""

import sys

import jax.numpy as jnp
from scipy.io import loadmat

import jaxpde as jp


def burgers(at, c):
    return at.u_t + at.u * at.u_x - c["nu"] * at.u_xx


problem = jp.Problem(
    domain=jp.Box(x=(-1, 1), t=(0, 1)),
    fields=("u",),
    coefficients={"nu": 0.01 / jnp.pi},
    residual=burgers,
    conditions={
        "start": jp.Condition("t_min", lambda at, c: at.u + jnp.sin(jnp.pi * at.x)),
        "walls": jp.Condition(["x_min", "x_max"], lambda at, c: at.u),
    },
)

if __name__ == "__main__":
    reference = loadmat(sys.argv[1]) if len(sys.argv) > 1 else None
    solution = jp.solve(problem, tolerance=1e-9)
    print(solution.report)
    if reference:
        found = solution(x=reference["x"], t=reference["t"].T)["u"]
        print(f"Relative L2 error: {jp.metrics.relative_l2(found, reference['usol']):.2e}")
