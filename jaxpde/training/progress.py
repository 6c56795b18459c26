"""The progress bar of the training loop."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_SECONDS_BETWEEN_LOG_LINES = 20.0

Advance = Callable[[int, float, float], None]


@contextmanager
def progress_bar(label: str, steps: int, *, enabled: bool) -> Iterator[Advance]:
    """Yield `advance(step, loss, seconds_left)`: a bar on a terminal, an occasional line in a log."""
    if not enabled:
        yield lambda step, loss, seconds_left: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True, highlight=False)
    live = console.is_terminal or console.is_jupyter
    status = "compiling"
    logged = time.monotonic()
    columns = TextColumn(label, markup=False), BarColumn(bar_width=24), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, transient=True)
    task = bar.add_task(status, total=steps)

    def advance(step: int, loss: float, seconds_left: float) -> None:
        nonlocal status, logged
        status = f"step {step}/{steps}, loss {loss:.3g}"
        line = f"{status}, {timedelta(seconds=round(seconds_left))} left"
        bar.update(task, completed=step, description=line)
        if not live and time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            console.print(f"{label}: {line}", markup=False)
            logged = time.monotonic()

    if live:
        bar.start()
    try:
        yield advance
    finally:
        if live:
            bar.stop()
    console.print(f"{label}: {status}", markup=False)
