"""Operators on grids and points. A case gets `--max-seconds` of one core's time, compilation included."""

import argparse
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.solving import running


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
