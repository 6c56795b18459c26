"""Contenders take turns at one work, each in its own process, with the same cores and allocator settings."""

import importlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing import active_children, get_context
from statistics import median
from threading import Event, Timer
from typing import Any

from benchmarks.drivers import Entry, Seconds
from experiments.memory import peak_megabytes

OURS = "jaxpde"
ENVIRONMENT = {
    # With glibc's defaults PyTorch spends much of its time in page faults, which would flatter us.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
    "MALLOC_ARENA_MAX": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "WANDB_MODE": "disabled",
}
# Long enough for the threads of the last contender to stop spinning.
_PAUSE = 0.25


@dataclass(frozen=True)
class Contender:
    """`driver` is "module.function" in `benchmarks.drivers`, which takes the work and the `options`.

    Its own `work` takes the place of the race's.
    """

    driver: str
    options: Mapping[str, Any] = field(default_factory=dict)
    device_per_core: bool = False
    work: Any = None

    def function(self) -> Callable[..., Any]:
        module, name = self.driver.split(".")
        return getattr(importlib.import_module(f"benchmarks.drivers.{module}"), name)


@contextmanager
def own_process(**environment: str) -> Iterator[ProcessPoolExecutor]:
    before = dict(os.environ)
    os.environ.update(ENVIRONMENT | environment)
    with ProcessPoolExecutor(1, get_context("spawn"), _keep_output_clean) as process:
        process.submit(int).result()  # it starts now, in this environment
        os.environ.clear()
        os.environ.update(before)
        yield process


def within(seconds: float, job: Callable[[], dict]) -> dict | None:
    """The figures of a job that works in processes of its own, or None if it had to be ended."""
    if seconds <= 0:
        return None
    ended, others = Event(), set(active_children())

    def end() -> None:
        ended.set()
        for child in set(active_children()) - others:
            child.kill()

    timer = Timer(seconds, end)
    timer.start()
    try:
        return job()
    except BrokenExecutor:
        if not ended.is_set():
            raise
        return None
    finally:
        timer.cancel()


def race(
    work: Any, contenders: Mapping[str, Contender], rounds: int, tolerance: float | None
) -> dict[str, dict]:
    """Each one's figures, or why it has none. A peer that does not give our answers is not timed."""
    results: dict[str, dict] = {}
    with ExitStack() as stack:
        entered = {}
        for name, contender in contenders.items():
            devices = str(len(os.sched_getaffinity(0)) if contender.device_per_core else 1)
            process = stack.enter_context(own_process(JAX_NUM_CPU_DEVICES=devices))
            try:
                results[name] = process.submit(_enter, contender, contender.work or work).result()
                _check(results[name]["answer"], next(iter(results.values()))["answer"], tolerance)
                entered[name] = process
            except Exception as error:  # a peer may be missing, or fail in its compiler
                if name.startswith(OURS):
                    raise
                results[name] = failure(error)
        turns = [{name: p.submit(_turn).result() for name, p in entered.items()} for _ in range(rounds)]
    for name in entered:
        steady = median(turn[name] for turn in turns)
        units = results[name].pop("units")
        results[name]["seconds"] = steady / units
        results[name]["turns"] = [round(turn[name] / units, 6) for turn in turns]
    return results


def failure(error: Exception) -> dict[str, str]:
    """Without the paths that a compiler's message may hold."""
    return {"failure": re.sub(r"/\S+", "...", f"{type(error).__name__}: {error}".splitlines()[0])[:160]}


def _check(answer: Mapping[str, float], ours: Mapping[str, float], tolerance: float | None) -> None:
    for name, value in ours.items():
        if tolerance is not None and not abs(answer[name] - value) <= tolerance * abs(value):
            raise ValueError(f"Its {name} is {answer[name]:.6g}, and ours {value:.6g}.")


def _keep_output_clean() -> None:
    sys.stdout = sys.stderr


_entry: Entry


def _enter(contender: Contender, work: Any) -> dict[str, Any]:
    global _entry
    _entry = contender.function()(work, **contender.options)
    _entry.call()
    return {"units": _entry.units, "megabytes": peak_megabytes(), "answer": dict(_entry.answer())}


def _turn() -> float:
    time.sleep(_PAUSE)
    began = time.perf_counter()
    result = _entry.call()
    return float(result) if isinstance(result, Seconds) else time.perf_counter() - began
