"""Run a forecaster's functions on any number of rows from the host."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Array

from jaxpde.training.machine import cores, on_cpu, release_memory

# A CPU is fastest with what fits its cache, and an accelerator needs far more to be busy.
_POINTS_ON_A_CPU, _POINTS_ELSEWHERE = 2**11, 2**18
_MOST_THREADS, _VALUES_WORTH_RELEASING = 4, 2**19


def in_batches(function: Callable[..., Array], windows: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Apply a jitted function to rows in padded batches, which bounds both memory and compilations."""
    count, points = len(windows), _POINTS_ON_A_CPU if on_cpu() else _POINTS_ELSEWHERE
    most = max(points // int(np.prod(windows.shape[2:-1])), 1)
    size = min(most, 1 << (count - 1).bit_length())

    def of_batch(first: int) -> np.ndarray:
        rows = np.minimum(first + np.arange(size), count - 1)
        return np.asarray(function(*(array[rows] for array in (windows, *others))))

    # XLA shares a small batch among cores poorly, so several batches run at once.
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS) if on_cpu() else 1) as threads:
        parts = list(threads.map(of_batch, range(0, count, size)))
    if windows[:size].size >= _VALUES_WORTH_RELEASING:
        release_memory()
    return np.concatenate(parts)[:count]
