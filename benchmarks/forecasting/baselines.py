"""APEBench's data and baseline networks. It pins its own libraries, so it runs in an environment of its own.

python baselines.py SCENARIO FOLDER                         writes the data
python baselines.py SCENARIO FOLDER NETWORK SECONDS FRAME   forecasts the test data from that frame
"""

import json
import sys
import time
from pathlib import Path

import apebench
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

# The scenarios' own defaults, but for the 2-D grid: a network gets few updates on 160 x 160 on a CPU.
SCENARIOS = {
    "ks": apebench.scenarios.difficulty.KuramotoSivashinsky(),
    "burgers": apebench.scenarios.difficulty.Burgers(num_spatial_dims=2, num_points=64),
}
BATCH, RATE, WARM_UP, LEADS = 20, 1e-3, 0.2, 100


def trained(network: eqx.Module, data: jax.Array, seconds: float) -> tuple[eqx.Module, int]:
    """By APEBench's one-step training, with its schedule spread over the time after compilation."""
    adam = optax.scale_by_adam()

    @eqx.filter_jit
    def step(network: eqx.Module, moments: optax.OptState, key: jax.Array, rate: jax.Array) -> tuple:
        runs, frames = jax.random.randint(key, (BATCH, 2), 0, jnp.array([len(data), data.shape[1] - 1])).T
        gradient = eqx.filter_grad(
            lambda own: jnp.mean((jax.vmap(own)(data[runs, frames]) - data[runs, frames + 1]) ** 2)
        )
        updates, moments = adam.update(gradient(network), moments)
        return eqx.apply_updates(network, jax.tree.map(lambda own: -rate * own, updates)), moments

    moments, steps, share = adam.init(eqx.filter(network, eqx.is_array)), 0, 0.0
    jax.block_until_ready(step(network, moments, jax.random.key(0), np.array(0, np.float32)))
    began = time.monotonic()
    while share < 1:
        rate = RATE * min(share / WARM_UP, (1 + np.cos(np.pi * max(share - WARM_UP, 0) / (1 - WARM_UP))) / 2)
        network, moments = jax.block_until_ready(
            step(network, moments, jax.random.key(steps), np.array(rate, np.float32))
        )
        steps, share = steps + 1, (time.monotonic() - began) / seconds
    return network, steps


def main(name: str, folder: str, config: str = "", seconds: str = "", frame: str = "") -> None:
    scenario, paths = SCENARIOS[name], [Path(folder, f"{part}.npy") for part in ("train", "test", "forecast")]
    if not config:
        np.save(paths[0], scenario.get_train_data())
        np.save(paths[1], scenario.get_test_data())
        return
    network, steps = trained(
        scenario.get_network(config, jax.random.key(0)), jnp.load(paths[0]), float(seconds)
    )
    advance, frames = eqx.filter_jit(jax.vmap(network)), [np.load(paths[1])[:, int(frame)]]
    for _ in range(LEADS):
        frames.append(advance(frames[-1]))
    np.save(paths[2], np.stack(frames[1:], axis=1))
    print(json.dumps({"updates": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
