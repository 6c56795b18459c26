"""Timing that keeps compilation apart from steady work."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

import jax


@dataclass(frozen=True)
class Timing:
    """Seconds to trace and compile, and seconds per unit of steady work."""

    compile_seconds: float
    steady_seconds: float


def compare(
    calls: Mapping[str, Callable[[], Any]], units_per_call: int = 1, rounds: int = 7
) -> dict[str, Timing]:
    """Time not yet compiled calls, interleaved so that a noisy machine treats them alike."""

    def seconds(call: Callable[[], Any]) -> float:
        began = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - began

    first = {name: seconds(call) for name, call in calls.items()}
    later = [{name: seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    steady = {name: median(times[name] for times in later) for name in calls}
    return {
        name: Timing(max(first[name] - steady[name], 0.0), steady[name] / units_per_call) for name in calls
    }
