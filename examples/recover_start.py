"""Recover a start from a few late readings, by the gradient of a learned forecast."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxpde as jp

rng, x, k = np.random.default_rng(0), np.arange(32) * np.pi / 16, np.arange(1, 5)
modes = (
    rng.normal(size=(301, 1, 4, 2)) @ [1, 1j] / k * np.exp(np.outer(np.arange(25), -0.15j * k - 0.002 * k**2))
)
runs = (modes @ np.exp(1j * np.outer(k, x))).real  # a dye that drifts round a ring and spreads

recipe = jp.piano.Recipe(steps=1500, width=8, unroll=4)
model = jp.piano.fit(
    jp.Trajectories(runs[:300], "n t x"), method="network", window=1, invariant=None, recipe=recipe
)

truth, sensors = runs[300], np.array([0, 11, 21])
readings = truth[10:, sensors] + 0.01 * rng.normal(size=(15, 3))
waves = np.concatenate([np.cos(np.outer(k, x)), np.sin(np.outer(k, x))])


def misfit(sizes):
    forecast = model.function((sizes @ waves).reshape(1, 1, 32, 1), frames=24)
    return ((forecast[0, 9:, :, 0][:, sensors] - readings) ** 2).mean()


sizes, adam, slope = np.zeros(8, np.float32), optax.adam(0.05), jax.jit(jax.grad(misfit))
state = adam.init(sizes)
for _ in range(300):
    change, state = adam.update(slope(sizes), state)
    sizes = sizes + change
start = np.asarray(sizes) @ waves
print(f"The start is recovered to {jp.metrics.relative_l2(start, truth[0]):.1%}.")

figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
axes.plot(x, truth[0], label="true start")
axes.plot(x, start, "o", label="recovered")
axes.plot(x, truth[10], color="0.7", label="when the readings begin")
axes.set(xlabel="x", ylabel="dye")
axes.legend(frameon=False)
figure.savefig("recover_start.png", dpi=100)
