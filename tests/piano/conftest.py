from contextlib import contextmanager

import jax
import numpy as np
import pytest

import jaxpde as jp


@pytest.fixture(scope="session")
def travelling():
    """Waves at the given speeds, in two channels: one near 280 and one near 1e-3."""

    def make(speed, seed=0):
        phase = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(speed))
        t, x = np.ogrid[:17, : 2 * np.pi : 15j]
        angle = x - speed[:, None, None] * t + phase[:, None, None]
        values = np.stack([280 + 5 * np.sin(angle), 1e-3 * (1 + np.cos(angle))], axis=-1)
        return jp.Trajectories(values, "n t x c", parameters={"speed": speed})

    return make


@pytest.fixture(scope="session")
def waves(travelling):
    return travelling(np.random.default_rng(2).choice([-0.3, 0.3], 60))


@pytest.fixture(scope="session")
def small_recipe():
    return jp.piano.Recipe(
        equation=False, steps=300, width=8, modes=4, batch=8, encoder_steps=300, encoder_batch=16
    )


@pytest.fixture(scope="session")
def model(waves, small_recipe):
    return jp.piano.fit(waves[:48], window=4, recipe=small_recipe)


@pytest.fixture
def compilations():
    """A context that lists what JAX compiles within it."""

    @contextmanager
    def watch():
        seen = []

        def listener(event, seconds, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details)

        jax.monitoring.register_event_duration_secs_listener(listener)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listener)

    return watch


@pytest.fixture(scope="session")
def rods():
    """Rods with cold ends under a random power. The power of a frame acts on the step that ends there."""

    def make(n, frames=24, seed=0):
        generator, x = np.random.default_rng(seed), np.linspace(0, 1, 14)
        modes, decay = np.sin(np.pi * np.outer([1, 2, 3], x)), np.exp(-0.1 * np.arange(1, 4) ** 2)
        power, sizes = generator.uniform(0, 2, (n, frames)), [generator.normal(0, 2, (n, 3))]
        for frame in range(1, frames):
            sizes.append(decay * sizes[-1] + power[:, frame, None] * [1, 0.5, 0])
        heat = 300 + np.stack(sizes, axis=1) @ modes
        values = np.stack([np.broadcast_to(power[..., None], heat.shape), heat], axis=-1)
        return jp.Trajectories(values, "n t x c", channels=["power", "T"])

    return make


@pytest.fixture(scope="session")
def driven(rods):
    recipe = jp.piano.Recipe(equation=False, steps=800, width=8, modes=4, batch=8, learning_rate=0.02)
    return jp.piano.fit(rods(240), window=4, invariant=None, inputs=["power"], recipe=recipe)
