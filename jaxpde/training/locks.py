"""Locks on folders. The operating system releases them however a process ends."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import jax

LOCK = ".jaxpde-lock"

_held: set[tuple[int, Path]] = set()


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Wait for any other save to this folder."""
    with _locked(folder / LOCK, refusal=None):
        yield


@contextmanager
def running_in(folder: Path) -> Iterator[None]:
    """Refuse a folder that another run is using. Calls within this one, on this thread, may use it too."""
    claim = threading.get_ident(), folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if claim in _held or not os.access(folder, os.W_OK):  # a finished run can be read from a read-only folder
        yield
        return
    refusal = f"Another run is using {folder}. Wait for it to end, or give this one its own checkpoint_dir."
    # The processes of one run take a lock each, and those of a second run meet the same locks.
    with _locked(folder / f"{LOCK}-{jax.process_index()}", refusal):
        try:
            _held.add(claim)
            yield
        finally:
            _held.discard(claim)


@contextmanager
def _locked(file: Path, refusal: str | None) -> Iterator[None]:
    lock = filelock.FileLock(file.absolute())
    try:
        lock.acquire(timeout=0 if refusal else -1)
    except filelock.Timeout:
        raise ValueError(refusal) from None
    try:
        yield
    finally:
        with suppress(OSError):  # while it is still held: filelock never keeps a lock on an unlinked file
            os.unlink(lock.lock_file)
        lock.release()
