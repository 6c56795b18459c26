"""A slab of wax melts from one face. Its latent heat is a peak in the capacity, one kelvin wide."""

import jax.numpy as jnp

import jaxpde as jp


def capacity(at, c):  # J/(m3 K)
    return 800 * (2e3 + jnp.where(jnp.abs(at.T - 330) < 0.5, 2e5, 0.0))


slab = jp.Box(x=(0, 0.02), t=(0, 3600))  # m, s
problem = jp.equations.conduction(slab, 0.2, capacity=capacity, initial=300, temperatures={"x_min": 360})

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-3)
    print(solution.report)
    melted = solution.integral(lambda at, c: jnp.where(at.T > 330, 1.0, 0.0), t=3600)
    print(f"After an hour {1e3 * melted:.1f} mm have melted.")
    solution.plot("melting.png", t=[60, 600, 1800, 3600])
