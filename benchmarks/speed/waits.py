"""What a user waits for besides steps: compiling, a command's start, and a second core that helps or not."""

import os
import subprocess
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import current_thread
from typing import Any

from benchmarks.speed.arena import OURS, own_process


def on_cores(count: int, job: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """In a new process that sees only so many cores."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:count])
    try:
        with own_process(**environment) as process:
            return process.submit(job, *arguments).result()
    finally:
        os.sched_setaffinity(0, cores)


def start_up() -> dict[str, Any]:
    """A default fit's wait for compiling on two cores, and `jaxpde forecast` from an empty cache."""
    with TemporaryDirectory() as folder:
        compiling, seconds = on_cores(2, _fit_and_save, folder), []
        command = [sys.executable, "-m", "jaxpde", "forecast", f"{folder}/model", f"{folder}/runs.nc"]
        for _ in range(4):
            began = time.perf_counter()
            subprocess.run(
                [*command, "--out", f"{folder}/next.nc"],
                check=True,
                env=os.environ | {"XDG_CACHE_HOME": folder},
            )
            seconds.append(time.perf_counter() - began)
    return {"compiling": compiling, "first forecast": seconds[0], "later forecast": sorted(seconds[1:])[1]}


def second_core(work: str) -> dict[str, Any]:
    title, job = {
        "solve": ("300 Adam steps of `jp.pinn.solve`", _solve),
        "fit": ("20 updates of `fit` on 64 x 64", _fit),
    }[work]
    ways = {OURS: (2, 1), f"{OURS}, a device per core": (2, 2), "one core": (1, 1)}
    found = {
        name: {"seconds": on_cores(cores, job, JAX_NUM_CPU_DEVICES=str(devices))}
        for name, (cores, devices) in ways.items()
    }
    return {"title": title, "contenders": found}


def _fit_and_save(folder: str) -> float:
    """Of the compiling that no spare core takes over. The operators' steps have no bearing on it."""
    import jax

    import jaxpde as jp

    data, seconds = jp.datasets.generate("e1", n=50), Counter[str]()
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, took, **_: seconds.update({event: took * (current_thread().name[:6] != "jaxpde")})
    )
    jp.piano.fit(data, recipe=jp.piano.Recipe(equation=False, steps=200)).save(Path(folder, "model"))
    data[:1].to_xarray().to_netcdf(Path(folder, "runs.nc"))
    return seconds["/jax/core/compile/backend_compile_duration"]


def _solve() -> float:
    from benchmarks import works
    from benchmarks.drivers import jaxpde_pinn

    entry = jaxpde_pinn.adam(works.HELMHOLTZ)
    return 300 * entry.call() / entry.units


def _fit() -> float:
    """The second of two fits, which compiles nothing."""
    import jax
    import numpy as np

    import jaxpde as jp

    warnings.simplefilter("ignore", UserWarning)
    data = jp.Trajectories(np.random.default_rng(0).normal(size=(7, 30, 64, 64)), "n t x y")
    options = {
        "window": 10,
        "invariant": None,
        "validation": data[:1, :20],
        "devices": jax.local_device_count(),
    }
    for _ in range(2):
        began = time.perf_counter()
        jp.piano.fit(data, recipe=jp.piano.Recipe(equation=False, steps=20), **options)
    return time.perf_counter() - began
