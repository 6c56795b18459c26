"""Ctrl-C and SIGTERM, which end a resumable run only once it is saved."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn

from jaxpde.training.locks import running_in
from jaxpde.validation import as_path


class Terminated(SystemExit):
    """SIGTERM, as an exception with the shell's exit status for it."""


def stop(number: int, frame: Any = None) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else Terminated(128 + number)


@contextmanager
def resumable(folder: str | os.PathLike[str] | None, shared: bool = False) -> Iterator[None]:
    """Around work that keeps its progress in `folder`, if given: when it is stopped, say how to go on.

    Other runs are kept out of the folder meanwhile, unless it is `shared`.
    """
    if folder is None:
        yield
        return
    try:
        with _handling(stop), nullcontext() if shared else running_in(as_path(folder)):
            yield
    except (KeyboardInterrupt, Terminated):
        print(f"Stopped. The work so far is in {folder}. Run the same again to resume.", file=sys.stderr)
        raise


@contextmanager
def postponed(enabled: bool) -> Iterator[list[int]]:
    """Yield a list that takes a signal's number, and stop on leaving. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            stop(number)
        received.append(number)

    with _handling(note) if enabled else nullcontext():
        yield received
    if received:
        stop(received[0])


@contextmanager
def _handling(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """A program's own handlers stay, and only the main thread can set any."""
    replaceable = signal.SIG_DFL, signal.default_int_handler, stop
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, handler) for n in numbers if signal.getsignal(n) in replaceable}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
