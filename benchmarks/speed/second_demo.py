"""What the command line's compilation cache saves: `jaxpde demo` twice, with a cache that starts empty."""

import sys
import time
from collections import Counter
from contextlib import suppress
from tempfile import TemporaryDirectory

from benchmarks.speed.arena import own_process


def run() -> dict[str, dict[str, float]]:
    results = {}
    with TemporaryDirectory() as folder:
        for name in "first", "second":
            with own_process(XDG_CACHE_HOME=folder, JAX_ENABLE_COMPILATION_CACHE="true") as process:
                results[name] = process.submit(_demo, folder).result()
    return results


def _demo(folder: str) -> dict[str, float]:
    """JAX counts the reading of its cache as compiling."""
    import jax

    from jaxpde.cli.main import main

    began, seconds = time.perf_counter(), Counter[str]()
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, took, **_: seconds.update({event: took})
    )
    sys.argv = ["jaxpde", "demo", "--out", folder, "--no-progress"]
    with suppress(SystemExit):
        main()
    return {
        "compiling": seconds["/jax/core/compile/backend_compile_duration"],
        "all": time.perf_counter() - began,
    }
