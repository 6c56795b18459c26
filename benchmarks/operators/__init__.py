"""Operators on grids and points. A case gets `--max-seconds` of one core's time, compilation included."""

import argparse
import copy
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.solving import running

WEIGHT_DECAY, VALIDATIONS = 1e-4, 20


def arguments(description: str | None, cases: Iterable[str], seconds: float) -> argparse.ArgumentParser:
    parser = running.arguments(description, cases)
    parser.set_defaults(max_seconds=seconds)
    parser.add_argument(
        "--work", default=str(Path("runs", "operators")), help="keeps solved data, to resume from"
    )
    return parser


def on_processor_time() -> AbstractContextManager:
    """Within it `max_seconds` counts this process's own time, of which other work takes none."""
    return mock.patch("time.monotonic", time.process_time)


def trained_in_torch(
    model: Any,
    loss: Callable[[int], Any],
    error: Callable[[Any], float],
    rate: float,
    seconds: float,
    clock: Any,
) -> tuple[Any, int]:
    """The best model and the updates. AdamW's rate warms up, and falls to zero as the time runs out."""
    import torch

    torch.set_num_threads(1)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY)
    best, least, updates = model, np.inf, 0
    for part in range(1, VALIDATIONS + 1):
        while (passed := (time.process_time() - clock.cpu) / seconds) < part / VALIDATIONS:
            optimizer.param_groups[0]["lr"] = rate * min(20 * passed, (1 + np.cos(np.pi * passed)) / 2)
            optimizer.zero_grad()
            loss(updates).backward()
            optimizer.step()
            updates += 1
        if (found := error(model)) < least:
            best, least = copy.deepcopy(model), found
    return best, updates


def relative_l2(found: Sequence[np.ndarray], truth: Sequence[np.ndarray]) -> float:
    """The mean over samples."""
    return float(
        np.mean([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(found, truth, strict=True)])
    )


def covered(bounds: tuple[Sequence[np.ndarray], ...], truth: Sequence[np.ndarray]) -> float:
    return float(
        np.mean([np.mean((a <= own) & (own <= b)) for a, b, own in zip(*bounds, truth, strict=True)])
    )


def share(value: float | str | None) -> str:
    return f"{value:.1%}" if isinstance(value, float) else value or ""
