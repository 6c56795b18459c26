"""From a file of noisy frames to their law, and from the law to a solve on another domain."""

import jax.numpy as jnp
import numpy as np
import xarray as xr

import jaxpde as jp

# The stand-in for a measurement: waves of Burgers' equation, in Cole and Hopf's form, with 2% of noise.
t, x, k = np.linspace(0, 1, 100), np.linspace(0, 6, 200), np.array([1, 2, 3.5, 5])
waves = [0.55, 0.2j, 0.12, 0.08] * np.exp(1j * k * x[:, None] - 0.1 * k**2 * t[:, None, None])
u = -0.2 * (1j * k * waves).sum(-1).real / (1 + waves.sum(-1).real)
u += 0.02 * u.std() * np.random.default_rng(0).normal(size=u.shape)
xr.DataArray(u, {"t": t, "x": x}, name="u").to_netcdf("frames.nc")

law = jp.discover(jp.read_trajectories("frames.nc"))
print(law, law.standard_errors, sep="\n")

problem = law.problem(
    jp.Box(x=(-1, 1), t=(0, 1)),
    conditions={
        "start": jp.Condition("t_min", lambda at, c: at.u + jnp.sin(jnp.pi * at.x)),
        "walls": jp.Condition(["x_min", "x_max"], lambda at, c: at.u),
    },
)
solution = jp.solve(problem)
solution.plot("find_law.png")
