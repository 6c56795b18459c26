"""Choose a heater's power so that a rod's middle follows a target, through a learned forecast."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxpde as jp

rng, x, k = np.random.default_rng(0), np.linspace(0, 1, 17), np.arange(1, 4)


def rod(power):
    """Stands in for a real rod: its temperature and its power (n, t), as (n, t, x, c)."""
    sizes = [np.zeros((len(power), 3))]
    for now in power.T[1:]:
        sizes.append(np.exp(-0.1 * k**2) * sizes[-1] + now[:, None] * [0.1, 0.05, 0.02])
    heat = 293 + np.stack(sizes, axis=1) @ np.sin(np.pi * np.outer(k, x))
    return np.stack([heat, np.broadcast_to(power[..., None], heat.shape)], axis=-1)


logged = rng.uniform(0, 1, (300, 10)).repeat(4, axis=1) * rng.uniform(0, 100, (300, 40))
data = jp.Trajectories(rod(logged), "n t x c", channels=["T", "power"])
recipe = jp.piano.Recipe(steps=2000, width=8, learning_rate=0.02)
model = jp.piano.fit(data, method="network", window=4, invariant=None, inputs=["power"], recipe=recipe)

history, target = rod(np.zeros((1, 4))), 293 + np.interp(np.arange(32), [0, 12, 20, 31], [0, 25, 25, 15])


def miss(share):
    middle = model.function(history, frames=32, inputs={"power": 100 * share})[0, :, 8, 0]
    return ((middle - target) ** 2).mean()


share, adam, slope = np.full(32, 0.2, np.float32), optax.adam(0.01), jax.jit(jax.grad(miss))
state = adam.init(share)
for _ in range(300):
    change, state = adam.update(slope(share), state)
    share = (share + change).clip(0, 1)
reached = rod(np.r_[np.zeros(4), 100 * share][None])[0, 4:, 8, 0]
print(f"The real rod stays within {np.abs(reached - target).max():.2f} K of the target.")

figure, (above, below) = plt.subplots(2, figsize=(6, 4), sharex=True, layout="constrained")
above.plot(target, label="target")
above.plot(reached, "o", label="the rod under the chosen power")
above.set(ylabel="middle (K)")
above.legend(frameon=False)
below.step(np.arange(32), 100 * share)
below.set(xlabel="frame", ylabel="power (W)")
figure.savefig("choose_input.png", dpi=100)
